#include "service/tenancy/openid.h"

#include <algorithm>

#include "base/digest.h"
#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"
#include "net/curl.h"
#include "net/url.h"

namespace airlock::service {
namespace {

constexpr Duration kClockTolerance = 1min;
constexpr size_t kLongestPersonName = 256;
constexpr size_t kMostWaitingSignIns = 16;

// Empty unless the field is a string.
std::string claim_text(const json::object& fields, std::string_view name) {
  const json::value* field = fields.if_contains(name);
  return field != nullptr && field->is_string() ? std::string(field->get_string()) : "";
}

// A claim that can be one string or a list of them.
std::vector<std::string> claim_texts(const json::object& fields, std::string_view name) {
  std::vector<std::string> texts;
  const json::value* field = fields.if_contains(name);
  if (field == nullptr) return texts;
  for (const auto& item : field->is_array() ? field->get_array() : json::array(1, *field)) {
    if (item.is_string()) texts.emplace_back(item.get_string());
  }
  return texts;
}

std::optional<json::object> try_parse_object(std::string_view text) {
  try {
    const json::value value = parse_json(text);
    return value.is_object() ? std::optional(value.get_object()) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string form_of(const StringMap& fields) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : fields) pairs.push_back(name + "=" + percent_encode(value));
  return join(pairs, "&");
}

std::string without_last_slash(const std::string& url) {
  return url.substr(0, url.find_last_not_of('/') + 1);
}

std::string nonce_for(const std::string& verifier) { return sha256("nonce " + verifier); }

}  // namespace

void require_secure_url(const std::string& url) {
  const auto parts = Url::parse(url);
  const bool is_loopback = parts && is_one_of(parts->host, {"localhost", "127.0.0.1", "::1"});
  if (!parts || !(parts->scheme == "https" || (parts->scheme == "http" && is_loopback)))
    fail(Code::invalid_request, "{} is not a URL of HTTPS", quote(url));
}

json::object checked_claims(std::string_view id_token, const std::string& issuer,
                            const std::string& client_id, const std::string& nonce) {
  const auto parts = split(id_token, '.');
  const auto claims =
      try_parse_object(parts.size() == 3 ? from_base64url(std::string(parts[1])).value_or("") : "");
  const auto require = [](bool holds, std::string_view otherwise) {
    if (!holds) fail(Code::unauthorized, "the OpenID provider's ID token {}", otherwise);
  };
  if (!claims) fail(Code::unauthorized, "the OpenID provider has sent no ID token that can be read");
  require(claim_text(*claims, "iss") == issuer, "has another issuer");
  const auto audiences = claim_texts(*claims, "aud");
  const bool needs_party = audiences.size() > 1 || claims->contains("azp");
  require(std::ranges::count(audiences, client_id) > 0 &&
              (!needs_party || claim_text(*claims, "azp") == client_id),
          "is for another client");
  const json::value* expiry = claims->if_contains("exp");
  require(expiry != nullptr && expiry->is_number() &&
              expiry->to_number<double>() * 1000 > static_cast<double>(now_ms() - kClockTolerance.count()),
          "has expired, or one of the two clocks is wrong");
  require(claim_text(*claims, "nonce") == nonce, "belongs to another attempt to sign in");
  require(!claim_text(*claims, "sub").empty(), "names nobody");
  return *claims;
}

void add_user_info(json::object& claims, const json::object& user_info) {
  if (claim_text(user_info, "sub") != claim_text(claims, "sub"))
    fail(Code::unauthorized, "the OpenID provider's user info is about someone else than its ID token");
  // An address and its verification must come from the same source.
  const bool takes_email = !claims.contains("email") || !claims.contains("email_verified");
  if (takes_email && user_info.contains("email")) {
    claims.erase("email");
    claims.erase("email_verified");
  }
  for (const auto& field : user_info) {
    if (field.key() != "email_verified" || user_info.contains("email"))
      claims.emplace(field.key(), field.value());
  }
}

Person person_in(const json::object& claims, const OpenIdOptions& options) {
  // With some providers, people can type any address that they like.
  const json::value* verified = claims.if_contains("email_verified");
  const bool has_verified_email =
      verified != nullptr && (*verified == true || *verified == "true") && claims.contains("email");
  const std::string claim = options.name_claim.value_or(has_verified_email ? "email" : "sub");
  const std::string name = claim_text(claims, claim);
  if (name.empty() || name.size() > kLongestPersonName || printable(name) != name)
    fail(Code::unauthorized,
         "the OpenID provider's claim {} is missing, or is not a printable name of up to {} bytes",
         quote(claim), kLongestPersonName);
  return {name, claim_texts(claims, options.groups_claim)};
}

OpenIdProvider::OpenIdProvider(OpenIdOptions options, Path roots_file, StringMap proxy_variables)
    : options_(std::move(options)),
      roots_file_(std::move(roots_file)),
      proxy_variables_(std::move(proxy_variables)) {
  if (options_.client_secret_file)
    client_secret_ = trim(without_bom(read_file(*options_.client_secret_file, kMiB)));
}

std::optional<std::string> OpenIdProvider::host_name() const {
  const auto url = Url::parse(options_.issuer);
  return url ? std::optional(url->host) : std::nullopt;
}

json::object OpenIdProvider::call(const std::string& url, const std::string& authorization,
                                  const StringMap& form) const {
  Curl curl(url);
  curl.set(CURLOPT_TIMEOUT, 10L);
  curl.set(CURLOPT_CAINFO, roots_file_.c_str());
  for (const auto& [name, value] : proxy_variables_) {
    if (name == "HTTPS_PROXY") curl.set(CURLOPT_PROXY, value.c_str());
    if (name == "NO_PROXY") curl.set(CURLOPT_NOPROXY, value.c_str());
  }
  // Plain HTTP is only for loopback, and must not leave this host through a proxy.
  if (to_lower(url).starts_with("http:")) curl.set(CURLOPT_PROXY, "");
  if (!form.empty()) curl.set(CURLOPT_COPYPOSTFIELDS, form_of(form).c_str());
  if (has_control(authorization))
    fail(Code::bad_peer, "the OpenID provider has sent a malformed access token");
  std::vector<std::string> headers{"Accept: application/json"};
  if (!authorization.empty()) headers.push_back("Authorization: " + authorization);
  Curl::Reply reply;
  try {
    reply = curl.perform(headers, kMiB);
  } catch (const Error& error) {
    fail(Code::bad_peer, "cannot reach the OpenID provider at {}: {}", quote(url), error.what());
  }
  const auto fields = try_parse_object(reply.body);
  if (fields && reply.status == 200) return *fields;
  const std::string error = claim_text(fields.value_or(json::object()), "error");
  if (error == "invalid_grant")
    fail(Code::unauthorized,
         "the OpenID provider has refused the code, which may have expired: sign in again");
  fail(Code::bad_peer, "the OpenID provider at {} has answered with status {} and {}", quote(url),
       reply.status, !fields ? "no JSON" : "the error " + quote(error));
}

OpenIdProvider::Metadata OpenIdProvider::read_metadata() const {
  const std::string issuer = without_last_slash(options_.issuer);
  const json::object document = call(issuer + "/.well-known/openid-configuration");
  try {
    auto metadata = from_json<Metadata>(document, UnknownFields::ignore);
    if (without_last_slash(metadata.issuer) != issuer)
      fail(Code::invalid_request, "its issuer is {}, which the setting oidc_issuer has to match",
           quote(metadata.issuer));
    require_secure_url(metadata.authorization_endpoint);
    require_secure_url(metadata.token_endpoint);
    if (metadata.userinfo_endpoint) require_secure_url(*metadata.userinfo_endpoint);
    return metadata;
  } catch (const Error& error) {
    fail(Code::bad_peer, "the OpenID provider's configuration cannot be used: {}", error.what());
  }
}

Task<> OpenIdProvider::in_turn(std::function<void()> work) {
  if (callers_.count() >= kMostWaitingSignIns)
    fail(Code::too_many_requests, "too many sign-ins are waiting for the OpenID provider: try again");
  const auto entry = callers_.enter();
  const auto lock = co_await calling_.lock();
  co_await offload(std::move(work));
}

Task<OpenIdProvider::Metadata> OpenIdProvider::discover() {
  if (options_.issuer.empty())
    fail(Code::wrong_state, "this daemon has no OpenID provider: the setting oidc_issuer names one");
  if (SteadyClock::now() >= next_discovery_) {
    Metadata read;
    discovery_error_ = co_await attempt(in_turn([&] { read = read_metadata(); }));
    if (!discovery_error_) metadata_ = read;
    next_discovery_ = SteadyClock::now() + (discovery_error_ ? Duration(5s) : Duration(1h));
  }
  if (!metadata_) throw Error(discovery_error_.value());
  co_return *metadata_;
}

Task<api::OpenIdAttempt> OpenIdProvider::begin() {
  const std::string endpoint = (co_await discover()).authorization_endpoint;
  api::OpenIdAttempt attempt{.state = random_text(32), .verifier = random_text(64)};
  const StringMap query{
      {"response_type", "code"},
      {"client_id", options_.client_id},
      {"redirect_uri", options_.redirect_url},
      {"scope", options_.scopes},
      {"state", attempt.state},
      {"nonce", nonce_for(attempt.verifier)},
      {"code_challenge", with_url_alphabet(to_base64(from_hex(sha256(attempt.verifier)).value()))},
      {"code_challenge_method", "S256"}};
  attempt.url = endpoint + (contains(endpoint, "?") ? "&" : "?") + form_of(query);
  co_return attempt;
}

Task<Person> OpenIdProvider::finish(api::OpenIdCode reply) {
  const Metadata metadata = co_await discover();
  Person person;
  co_await in_turn([&] { person = redeem(metadata, reply); });
  co_return person;
}

Person OpenIdProvider::redeem(const Metadata& metadata, const api::OpenIdCode& reply) const {
  StringMap form{{"grant_type", "authorization_code"},
                 {"code", reply.code},
                 {"code_verifier", reply.verifier},
                 {"redirect_uri", options_.redirect_url}};
  const auto& methods = metadata.token_endpoint_auth_methods_supported;
  const bool wants_secret_in_form = std::ranges::count(methods, "client_secret_post") > 0 &&
                                    std::ranges::count(methods, "client_secret_basic") == 0;
  std::string authorization;
  if (client_secret_ && !wants_secret_in_form) {
    authorization =
        "Basic " + to_base64(percent_encode(options_.client_id) + ":" + percent_encode(*client_secret_));
  } else {
    form["client_id"] = options_.client_id;
    if (client_secret_) form["client_secret"] = *client_secret_;
  }
  const json::object tokens = call(metadata.token_endpoint, authorization, form);
  json::object claims = checked_claims(claim_text(tokens, "id_token"), metadata.issuer, options_.client_id,
                                       nonce_for(reply.verifier));

  // Some providers keep their ID tokens short, and tell the rest only when they are asked.
  const bool is_complete = claims.contains(options_.groups_claim) &&
                           claims.contains(options_.name_claim.value_or("email_verified"));
  // A failure refuses the sign-in, since the same person would otherwise get another name in the audit log.
  if (!is_complete && metadata.userinfo_endpoint)
    add_user_info(claims, call(*metadata.userinfo_endpoint, "Bearer " + claim_text(tokens, "access_token")));
  return person_in(claims, options_);
}

}  // namespace airlock::service
