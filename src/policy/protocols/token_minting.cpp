#include "policy/protocols/token_minting.h"

#include <algorithm>

#include "base/clock.h"
#include "base/units.h"
#include "net/x509.h"

namespace airlock::policy {
namespace {

constexpr int64_t kUsualLifeSeconds = 3600;
constexpr int64_t kLongestLifeSeconds = int64_t{30} * 24 * 3600;
constexpr size_t kMaxTokenBytes = 16 * kKiB;
// A JWT is dated this much earlier, in case the endpoint's clock is behind.
constexpr int64_t kClockSkewSeconds = 60;

std::string make_jwt(const std::string& private_key, const std::string& key_id, const json::object& claims) {
  json::object header{{"alg", "RS256"}, {"typ", "JWT"}};
  if (!key_id.empty()) header["kid"] = key_id;
  const std::string text =
      with_url_alphabet(to_base64(to_text(header))) + "." + with_url_alphabet(to_base64(to_text(claims)));
  return text + "." + with_url_alphabet(to_base64(PrivateKey::from_pem(private_key).sign(text)));
}

TokenRequest post_of(std::string url, const StringMap& fields, RequestFormat format) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : fields)
    pairs.push_back(percent_encode(name) + "=" + percent_encode(value));
  const bool is_json = format == RequestFormat::json;
  return {std::move(url),
          {{"Accept", "application/json"},
           {"Content-Type", is_json ? "application/json" : "application/x-www-form-urlencoded"}},
          is_json ? encode(fields) : join(pairs, "&")};
}

TokenRequest oauth_request(const OAuthClient& client) {
  const bool uses_basic = client.client_auth == ClientAuth::basic;
  StringMap fields{{"grant_type", client.refresh_token.empty() ? "client_credentials" : "refresh_token"},
                   {"refresh_token", client.refresh_token},
                   {"scope", client.scope},
                   {"client_id", uses_basic ? "" : client.client_id},
                   {"client_secret", uses_basic ? "" : client.client_secret}};
  std::erase_if(fields, [](const auto& field) { return field.second.empty(); });
  fields.insert(client.parameters.begin(), client.parameters.end());
  TokenRequest request = post_of(client.token_url, fields, client.request_format);
  if (uses_basic)
    request.headers.add("Authorization", "Basic " + to_base64(percent_encode(client.client_id) + ":" +
                                                              percent_encode(client.client_secret)));
  return request;
}

TokenRequest github_request(const GitHubApp& app, int64_t issued_at) {
  // GitHub takes a JWT for at most ten minutes.
  const std::string jwt =
      make_jwt(app.private_key, "", {{"iss", app.app_id}, {"iat", issued_at}, {"exp", issued_at + 600}});
  return {app.token_url(),
          {{"Accept", "application/vnd.github+json"},
           {"Content-Type", "application/json"},
           {"Authorization", "Bearer " + jwt}},
          to_text(json::object{{"repositories", to_json(app.repositories)},
                               {"permissions", to_json(app.permissions)}})};
}

TokenRequest google_request(const GoogleServiceAccount& account, int64_t issued_at) {
  const std::string jwt = make_jwt(account.private_key, account.private_key_id,
                                   {{"iss", account.client_email},
                                    {"scope", join(account.scopes, " ")},
                                    {"aud", account.token_uri},
                                    {"iat", issued_at},
                                    {"exp", issued_at + kUsualLifeSeconds}});
  return post_of(account.token_uri,
                 {{"grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"}, {"assertion", jwt}},
                 RequestFormat::form);
}

json::object object_in(std::string_view text) {
  try {
    json::value value = parse_json(without_bom(text));
    return value.is_object() ? std::move(value.get_object()) : json::object();
  } catch (const Error&) {
    return {};
  }
}

std::string string_field(const json::object& fields, std::string_view name) {
  const json::value* field = fields.if_contains(name);
  return field != nullptr && field->is_string() ? std::string(field->get_string()) : "";
}

// Some endpoints send their numbers as strings, and some with a fraction.
std::optional<int64_t> seconds_field(const json::object& fields, std::string_view name) {
  const json::value* field = fields.if_contains(name);
  if (field != nullptr && field->is_double())
    return static_cast<int64_t>(std::clamp(field->get_double(), 0.0, 1e12));
  const auto seconds = field != nullptr && field->is_int64()
                           ? field->get_int64()
                           : parse_integer<int64_t>(string_field(fields, name));
  return seconds > 0 ? seconds : std::nullopt;
}

std::string token_field(const json::object& fields, std::string_view name) {
  std::string token = string_field(fields, name);
  return token.size() <= kMaxTokenBytes && !has_control(token) ? token : "";
}

int64_t life_seconds(const json::object& fields, const std::string& token, int64_t now) {
  if (const auto seconds = seconds_field(fields, "expires_in")) return *seconds;
  // The other two are on the endpoint's clock, so a life that seems to be over means that the clocks differ.
  std::optional<int64_t> end = seconds_field(claims_of(token), "exp");
  try {
    if (!string_field(fields, "expires_at").empty())
      end = parse_time(string_field(fields, "expires_at")) / 1000;
  } catch (const Error&) {
    return kUsualLifeSeconds;
  }
  return end > now ? end.value() - now : kUsualLifeSeconds;
}

json::object error_in(const json::object& fields) {
  const json::value* nested = fields.if_contains("error");
  return nested != nullptr && nested->is_object() ? nested->get_object() : fields;
}

// An endpoint may quote what it was sent, in any spelling. So its words are dropped if they have a part of a
// secret, and so is any word that is long enough to be one.
std::string describe_error(const StoredCredential& credential, const json::object& fields) {
  const json::object error = error_in(fields);
  std::vector<std::string> words;
  for (const char* name : {"error", "code", "error_description", "message"}) {
    const std::string text = string_field(error, name).substr(0, 300);
    for (const auto word : split(text, ' ')) {
      if (!word.empty()) words.emplace_back(word.size() > 24 ? "[...]" : word);
    }
  }
  const std::string text = join(words, " ");
  if (const auto* client = std::get_if<OAuthClient>(&credential)) {
    for (const std::string& secret : {client->refresh_token, client->client_secret}) {
      for (size_t at = 0; at == 0 || at + 8 <= secret.size(); ++at) {
        if (!secret.empty() && contains(text, secret.substr(at, 8))) return "";
      }
    }
  }
  return printable(text);
}

}  // namespace

std::string token_url_of(const StoredCredential& credential) {
  if (const auto* app = std::get_if<GitHubApp>(&credential)) return app->token_url();
  if (const auto* account = std::get_if<GoogleServiceAccount>(&credential)) return account->token_uri;
  return std::get<OAuthClient>(credential).token_url;
}

TokenRequest make_token_request(const StoredCredential& credential, int64_t now) {
  const int64_t issued_at = (now / 1000) - kClockSkewSeconds;
  if (const auto* app = std::get_if<GitHubApp>(&credential)) return github_request(*app, issued_at);
  if (const auto* account = std::get_if<GoogleServiceAccount>(&credential))
    return google_request(*account, issued_at);
  return oauth_request(std::get<OAuthClient>(credential));
}

TokenReply read_token_reply(const StoredCredential& credential, int status, std::string_view body,
                            int64_t asked_at) {
  const json::object fields = object_in(body);
  TokenReply reply;
  if (status / 100 == 2) {
    reply.access_token =
        token_field(fields, std::holds_alternative<GitHubApp>(credential) ? "token" : "access_token");
    const auto* client = std::get_if<OAuthClient>(&credential);
    const std::string refresh_token = token_field(fields, "refresh_token");
    if (client != nullptr && !client->refresh_token.empty() && !refresh_token.empty()) {
      OAuthClient rotated = *client;
      rotated.refresh_token = refresh_token;
      reply.rotated = std::move(rotated);
    }
  }
  if (!reply.access_token.empty()) {
    reply.expires_at =
        asked_at + (1000 * std::clamp<int64_t>(life_seconds(fields, reply.access_token, asked_at / 1000), 2,
                                               kLongestLifeSeconds));
    return reply;
  }
  const std::string words = describe_error(credential, fields);
  reply.problem = fmt::format("its token endpoint answered {} {}", status,
                              words.empty() ? "with no token" : "(" + words + ")");
  // Whatever the status, since GitHub and Slack report errors with 200.
  const json::object error = error_in(fields);
  const std::string code = string_field(error, error.contains("error") ? "error" : "code");
  reply.is_rejected =
      !reply.rotated && status < 500 && (code == "invalid_grant" || contains(code, "refresh_token"));
  return reply;
}

json::object claims_of(std::string_view jwt) {
  const auto parts = split(jwt, '.');
  return parts.size() == 3 ? object_in(from_base64url(std::string(parts[1])).value_or("")) : json::object();
}

}  // namespace airlock::policy
