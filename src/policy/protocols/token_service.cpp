#include "policy/protocols/token_service.h"

#include <algorithm>

#include "base/clock.h"
#include "policy/protocols/token_minting.h"

namespace airlock::policy {
namespace {

// A placeholder never expires, but clients want to be told a time.
constexpr int64_t kStatedLifeSeconds = 3600;

TokenAnswer json_answer(int status, const json::object& fields, std::string secret = {}) {
  return {status, {{"Content-Type", "application/json"}}, to_text(fields), std::move(secret)};
}

TokenAnswer text_answer(int status, std::string text) {
  return {status, {{"Content-Type", "application/text"}}, std::move(text)};
}

json::object bearer_fields(const Credential& credential) {
  return {
      {"access_token", credential.placeholder}, {"token_type", "Bearer"}, {"expires_in", kStatedLifeSeconds}};
}

// It would revoke the token that all sandboxes share.
bool is_github_revocation(const MintedToken& minted, const Request& request) {
  const Segments& path = request.path.loose_segments();
  return minted.kind == SecretKind::github_app && request.method == "DELETE" && path.size() >= 2 &&
         path[path.size() - 2] == "installation" && path.back() == "token";
}

bool is_for_endpoint(const Credential& credential, const Request& request) {
  const auto* minted = std::get_if<MintedToken>(&credential.kind);
  if (minted == nullptr || (request.method != "POST" && request.method != "DELETE")) return false;
  const auto endpoint = Request::for_url(minted->token_url);
  return endpoint && endpoint->host == request.host && endpoint->port == request.port &&
         (request.method == "POST" ? endpoint->path.loose_segments() == request.path.loose_segments()
                                   : is_github_revocation(*minted, request));
}

bool has_assertion_of(const std::string& account, std::string_view form) {
  return std::ranges::any_of(split(form, '&'), [&](std::string_view field) {
    const auto [name, value] = cut(field, '=');
    return name == "assertion" &&
           claims_of(percent_decode(value.value_or("")).value_or(""))["iss"] == json::string(account);
  });
}

bool names_credential(const Credential& credential, const Request& request, const http::Head& head,
                      std::string_view body) {
  const auto& minted = std::get<MintedToken>(credential.kind);
  const std::string authorization(head.headers.get("Authorization").value_or(""));
  // An installation's URL is its own.
  return minted.kind == SecretKind::github_app || contains(body, credential.placeholder) ||
         contains(request.query.value_or(""), credential.placeholder) ||
         contains(basic_pair(authorization).value_or(authorization), credential.placeholder) ||
         (minted.kind == SecretKind::gcp && has_assertion_of(minted.account, body));
}

TokenAnswer answer_at_endpoint(const Credential& credential, const Request& request, int64_t now) {
  if (request.method == "DELETE") return {.status = 204, .secret = credential.name};
  if (std::get<MintedToken>(credential.kind).kind == SecretKind::github_app) {
    const std::string expiry(cut(format_time(now + (1000 * kStatedLifeSeconds)), '.').before);
    return json_answer(
        201,
        {{"token", credential.placeholder}, {"expires_at", expiry + "Z"}, {"permissions", json::object()}},
        credential.name);
  }
  json::object fields = bearer_fields(credential);
  fields["refresh_token"] = credential.placeholder;
  return json_answer(200, fields, credential.name);
}

TokenAnswer google_metadata(std::span<const Credential> credentials, const Request& request) {
  const auto credential = std::ranges::find_if(credentials, [](const Credential& each) {
    const auto* minted = std::get_if<MintedToken>(&each.kind);
    return minted != nullptr && minted->kind == SecretKind::gcp;
  });
  if (credential == credentials.end())
    return text_answer(404, "airlock: the sandbox has no secret of the kind gcp\n");
  const auto& minted = std::get<MintedToken>(credential->kind);
  std::string path = join(request.path.segments(), "/");
  replace_all(path, "computeMetadata/v1/", "");
  replace_all(path, "/" + minted.account, "/default");
  const std::string account = "instance/service-accounts/default";
  if (path == account + "/token") return json_answer(200, bearer_fields(*credential), credential->name);
  if (path == account)
    return json_answer(
        200, {{"email", minted.account}, {"aliases", json::array(1, "default")}, {"scopes", json::array()}});
  const StringMap texts{{"", "computeMetadata/\n"},
                        {"instance", "service-accounts/\n"},
                        {"instance/service-accounts", fmt::format("default/\n{}/\n", minted.account)},
                        {account + "/email", minted.account},
                        {"project/project-id", minted.project},
                        {"universe/universe-domain", "googleapis.com"}};
  return texts.contains(path)
             ? text_answer(200, texts.at(path))
             : text_answer(404, "airlock: only access tokens, the account and the project are served here\n");
}

}  // namespace

bool is_for_token_service(std::span<const Credential> credentials, const Request& request) {
  return request.host.str() == kGoogleMetadataHost ||
         std::ranges::any_of(credentials,
                             [&](const Credential& each) { return is_for_endpoint(each, request); });
}

std::optional<TokenAnswer> answer_token_call(std::span<const Credential> credentials, const Request& request,
                                             const http::Head& head, std::string_view body, int64_t now) {
  if (request.host.str() == kGoogleMetadataHost) {
    TokenAnswer answer = google_metadata(credentials, request);
    answer.headers.add("Metadata-Flavor", "Google");
    return answer;
  }
  for (const Credential& credential : credentials) {
    if (is_for_endpoint(credential, request) && names_credential(credential, request, head, body))
      return answer_at_endpoint(credential, request, now);
  }
  return std::nullopt;
}

}  // namespace airlock::policy
