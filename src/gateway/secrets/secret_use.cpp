#include "gateway/secrets/secret_use.h"

#include <algorithm>

#include "base/clock.h"
#include "base/units.h"
#include "gateway/http/decoder.h"
#include "gateway/secrets/cookies.h"
#include "gateway/secrets/sealed_value.h"

namespace airlock::gateway {
namespace {

using policy::Credential;
using policy::is_ordinary_word;

constexpr size_t kMaxRefreshRequestBytes = 16 * kKiB;
// Each token and cookie costs time for every byte of the reply.
constexpr size_t kMaxTokensInRequest = 8;
constexpr size_t kMaxMasks = 2048;

std::string media_type(const http::Head& head) {
  return to_lower(trim(cut(head.headers.get("Content-Type").value_or(""), ';').before));
}

std::string_view folder_of(std::string_view url) { return url.substr(0, url.rfind('/') + 1); }

std::string endpoint_of(const policy::Request& request) { return request.authority() + request.path.str(); }

std::string last_segment(const policy::Request& request) {
  const auto& segments = request.path.loose_segments();
  return segments.empty() ? "" : segments.back();
}

bool is_token_endpoint(const policy::Request& request) {
  return contains_any(last_segment(request), {"token", "auth", "login", "session", "credential"});
}

// Documents and configuration files have such fields too, with words or templates in them.
bool could_be_token(std::string_view value) {
  return !value.empty() && !has_control(value) && !contains_any(value, {" ", "${", "{{"});
}

// Anywhere else, the guest might have the body stored, and read it back in a spelling that no mask finds.
bool may_refresh_at(std::string_view issuer, const policy::Request& request) {
  const std::string endpoint = endpoint_of(request);
  return issuer == endpoint || (folder_of(issuer) == folder_of(endpoint) &&
                                is_one_of(last_segment(request), {"refresh", "revoke", "token"}));
}

}  // namespace

bool SecretUse::has_secret_for_host() const {
  return std::ranges::any_of(keyring_.credentials(), [&](const Credential& credential) {
    return !credential.value.empty() && policy::is_for_host(credential, request_);
  });
}

// The sandbox's credentials, and one more for each earned token in `head`. It is empty if `head` has none.
std::vector<Credential> SecretUse::with_earned_tokens(const http::Head& head) const {
  std::vector<std::string> placeholders = sealed_placeholders_in(request_.query.value_or(""));
  for (const auto& [name, value] : head.headers) {
    if (equal_ignoring_case(name, "Cookie")) continue;
    std::ranges::move(sealed_placeholders_in(policy::basic_pair(value).value_or(value)),
                      std::back_inserter(placeholders));
  }
  if (placeholders.empty()) return {};
  placeholders.resize(std::min(placeholders.size(), kMaxTokensInRequest));
  std::vector<Credential> all = keyring_.credentials();
  for (const Credential& earner : keyring_.credentials()) {
    for (const std::string& placeholder : placeholders) {
      const auto content = unseal(earner.sealing_key, kTokenPurpose, placeholder);
      if (!content || content->note.starts_with(kAwsKeyNote) ||
          !partners_allow(*content, keyring_.credentials(), request_))
        continue;
      Credential& token =
          all.emplace_back(Credential{earner.name, placeholder, content->value, earner.rules, earner.slots});
      token.sealing_key = earner.sealing_key;
      token.is_earned = true;
      if (token.slots.inject) token.slots.headers.emplace_back(trim(cut(*token.slots.inject, ':').before));
      token.slots.inject.reset();
      token.slots.headers.emplace_back("X-Amz-Security-Token");
    }
  }
  return all;
}

void SecretUse::refuse_other_credentials(const http::Head& head) const {
  if (!has_secret_for_host()) return;
  const auto extended = with_earned_tokens(head);
  std::optional<http::Head> unsigned_head;
  // A signature that will be replaced, or that names a placeholder, cannot be a stranger's.
  if (aws_signing_for(head) || has_aws_placeholder(head)) {
    unsigned_head.emplace(head).headers.remove("Authorization");
  } else if (policy::has_aws_key_in_query(head)) {
    for (const Credential& bound : keyring_.credentials()) {
      if (std::holds_alternative<policy::AwsSecretKey>(bound.kind) && !bound.slots.allow_other_credentials &&
          policy::is_for_host(bound, request_))
        policy::refuse_other_credential("the URL", bound);
    }
  }
  policy::refuse_other_credentials(extended.empty() ? keyring_.credentials() : extended, request_,
                                   unsigned_head ? *unsigned_head : head);
  if (!head.headers.get("Cookie")) return;
  http::Headers headers = head.headers;
  open_cookies(headers, keyring_.credentials(), request_);
}

bool SecretUse::wants_body(const http::Head& head) const {
  return request_.method == "POST" && head.framing.kind == http::Framing::sized && head.framing.has_body() &&
         head.framing.length <= kMaxRefreshRequestBytes && content_coding(head).empty() &&
         contains_any(media_type(head), {"json", "x-www-form-urlencoded"}) && has_secret_for_host();
}

bool SecretUse::awaits_renewal() const {
  return std::ranges::any_of(keyring_.credentials(), [&](const Credential& credential) {
    const auto* minted = std::get_if<policy::MintedToken>(&credential.kind);
    return minted != nullptr && minted->problem.empty() && credential.expires_at <= now_ms() &&
           policy::applies_to(credential, request_);
  });
}

void SecretUse::note_carried(const Credential& credential) {
  if (std::ranges::count(carried_, credential.sealing_key, &Credential::sealing_key) == 0)
    carried_.push_back(credential);
  if (!credential.name.empty() && std::ranges::count(names_, credential.name) == 0)
    names_.push_back(credential.name);
}

// So that what is earned with an earned value is bound to the same secrets.
void SecretUse::note_partners(const std::string& partners) {
  for (const Credential& credential : keyring_.credentials()) {
    if (is_partner(partners, credential)) note_carried(credential);
  }
}

void SecretUse::note_earned(const Credential& earner, const std::string& value,
                            const std::string& placeholder) {
  if (is_ordinary_word(value)) return;
  const Credential earned{
      .placeholder = placeholder, .value = value, .rules = earner.rules, .is_earned = true};
  keyring_.remember_earned(earned);
  if (std::ranges::count(masks_, value, &policy::Mask::secret) == 0)
    policy::add_masks(masks_, {&earned, 1}, request_);
  if (masks_.size() > kMaxMasks)
    fail(Code::forbidden, "it involves too many cookies and tokens to keep them all hidden");
}

void SecretUse::open_refresh_token(http::Head& outgoing, std::string& body) {
  if (sealed_placeholders_in(body).empty()) return;
  const auto open = [&](TokenField, bool, const std::string& placeholder) -> std::optional<std::string> {
    for (const Credential& earner : keyring_.credentials()) {
      const auto content = unseal(earner.sealing_key, kTokenPurpose, placeholder);
      if (!content || !policy::applies_to(earner, request_) || !may_refresh_at(content->note, request_) ||
          !partners_allow(*content, keyring_.credentials(), request_))
        continue;
      note_carried(earner);
      note_partners(content->partners);
      note_earned(earner, content->value, placeholder);
      return content->value;
    }
    return std::nullopt;
  };
  body = TokenFields(TokenFields::Syntax::json_or_form, TokenFields::Length::any, open).rewrite_whole(body);
  outgoing.framing.length = body.size();
}

void SecretUse::add_to(http::Head& outgoing, std::string* whole_body) {
  aws_signing_ = aws_signing_for(outgoing);
  const auto extended = with_earned_tokens(outgoing);
  auto added = policy::add_credentials(extended.empty() ? keyring_.credentials() : extended, request_,
                                       outgoing, now_ms());
  names_ = std::move(added.names);
  masks_ = std::move(added.masks);
  carried_.clear();
  keyring_.add_remembered_masks(masks_, request_);
  if (!has_secret_for_host()) return;

  for (const Credential& credential : keyring_.credentials()) {
    if (!credential.value.empty() && policy::applies_to(credential, request_) &&
        (credential.sets || std::ranges::count(names_, credential.name) > 0))
      note_carried(credential);
  }
  // A gateway that began after they were earned learns of them here.
  for (size_t index = keyring_.credentials().size(); index < extended.size(); ++index) {
    const Credential& token = extended[index];
    note_earned(token, token.value, token.placeholder);
    note_partners(unseal(token.sealing_key, kTokenPurpose, token.placeholder).value().partners);
  }
  if (aws_signing_) note_aws_keys(*aws_signing_, outgoing);
  for (const auto& cookie : open_cookies(outgoing.headers, keyring_.credentials(), request_)) {
    if (cookie.earner != nullptr) note_carried(*cookie.earner);
    note_partners(cookie.partners);
    if (cookie.is_confidential) note_earned(*cookie.earner, cookie.value, cookie.placeholder);
  }
  if (whole_body != nullptr) open_refresh_token(outgoing, *whole_body);
}

// A request with no secret can still redeem what one has earned, such as an authorization code.
const Credential* SecretUse::sealing_secret() const {
  if (!carried_.empty()) return &carried_.front();
  return is_token_endpoint(request_) ? exclusive_secret(keyring_.credentials(), request_) : nullptr;
}

bool SecretUse::may_be_issued_tokens() const {
  return is_token_endpoint(request_) && sealing_secret() != nullptr;
}

std::optional<std::string> SecretUse::seal_token(TokenField field, bool is_nested, const std::string& value) {
  if (const auto [scheme, token] = cut(value, ' '); token &&
                                                    is_one_of(to_lower(scheme), {"bearer", "jwt", "token"}) &&
                                                    !contains(*token, " ") && !is_ordinary_word(*token)) {
    const auto placeholder = seal_token(field, is_nested, std::string(*token));
    return placeholder ? std::optional(fmt::format("{} {}", scheme, *placeholder)) : std::nullopt;
  }
  // An echo of the secret itself is left for its own mask.
  const auto is_secret = [&](const Credential& credential) {
    return credential.value.size() >= 8 && contains(value, credential.value);
  };
  if (!could_be_token(value) || std::ranges::any_of(keyring_.credentials(), is_secret)) return std::nullopt;
  const bool issues_tokens = is_token_endpoint(request_);
  if (field == TokenField::ambiguous && !issues_tokens && !looks_like_token(value)) return std::nullopt;

  if (field == TokenField::aws_secret_key) earned_aws_key_ = value;
  const bool has_aws_key = field == TokenField::aws_session_token && earned_aws_key_;
  std::string note;
  if (field == TokenField::refresh_token) note = endpoint_of(request_);
  if (has_aws_key) note = std::string(kAwsKeyNote) + earned_aws_key_.value();
  // A nested field may be the guest's own metadata coming back, with a stranger's key that would then pass
  // for ours. So may a token that came of a request without the secret.
  const bool is_usable =
      !carried_.empty() &&
      (has_aws_key || (field != TokenField::aws_secret_key && (issues_tokens || !is_nested)));
  const Credential& earner = *sealing_secret();
  std::string placeholder = seal(earner.sealing_key, is_usable ? kTokenPurpose : kHiddenPurpose,
                                 {note, value, partners_of_first(carried_)});
  note_earned(earner, value, placeholder);
  return placeholder;
}

TokenFields SecretUse::make_sealer(TokenFields::Syntax syntax, TokenFields::Length length) {
  return {syntax, length, std::bind_front(&SecretUse::seal_token, this)};
}

// An object in S3 or in Google's Cloud Storage is the user's data, whatever its fields are called. The
// services' own replies lack these headers.
bool SecretUse::is_stored_object(const http::Head& reply) const {
  return request_.method == "GET" &&
         (reply.headers.get("x-goog-generation") || (is_signed_for_s3() && reply.headers.get("ETag")));
}

std::optional<TokenFields> SecretUse::token_sealer(const http::Head& reply, TokenFields::Length length) {
  const std::string type = media_type(reply);
  const bool may_be_file = request_.method == "GET";
  if (sealing_secret() == nullptr || is_stored_object(reply) ||
      (may_be_file &&
       to_lower(reply.headers.get("Content-Disposition").value_or("")).starts_with("attachment")))
    return std::nullopt;
  if (contains(type, "javascript") && request_.query) return make_sealer(TokenFields::Syntax::script, length);
  if (type.ends_with("xml")) return make_sealer(TokenFields::Syntax::xml, length);
  if (type.ends_with("yaml") || type.ends_with("yml")) return make_sealer(TokenFields::Syntax::yaml, length);
  // With Accept, a guest can ask some servers for these in place of JSON.
  if (is_token_endpoint(request_) && reply.framing.has_body() &&
      contains_any(type, {"msgpack", "cbor", "bson", "smile", "ubjson", "amz-ion", "/ion", "plist"}))
    fail(Code::bad_peer, "a reply of type {} cannot be checked for tokens; ask for JSON", quote(type));
  const bool is_untyped = is_one_of(type, {"", "text/plain", "text/html", "text/javascript"});
  if (contains_any(type, {"json", "x-www-form-urlencoded"}) ||
      (is_untyped && (!may_be_file || is_token_endpoint(request_))))
    return make_sealer(TokenFields::Syntax::json_or_form, length);
  return std::nullopt;
}

bool SecretUse::seal_tokens_in(const http::Head& reply, std::string& body) {
  const auto rewritten = [&] {
    auto tokens = token_sealer(reply, TokenFields::Length::any);
    return tokens ? tokens->rewrite_whole(body) : body;
  };
  std::string sealed = rewritten();
  // Again, in case the session token came before the secret key.
  if (earned_aws_key_) sealed = rewritten();
  return std::exchange(body, sealed) != sealed;
}

void SecretUse::seal_headers(http::Headers& headers) {
  for (auto& [name, value] : headers) {
    if (equal_ignoring_case(name, "Set-Cookie")) {
      const auto cookie = seal_cookie(value, keyring_.credentials(), request_, carried_);
      if (cookie && cookie->is_confidential) note_earned(*cookie->earner, cookie->value, cookie->placeholder);
    }
    // OAuth's implicit grant. A token in the query is left, since signed download links carry theirs there.
    if (const size_t hash = value.find('#');
        !carried_.empty() && hash != std::string::npos && equal_ignoring_case(name, "Location")) {
      value =
          value.substr(0, hash + 1) + make_sealer(TokenFields::Syntax::json_or_form, TokenFields::Length::any)
                                          .rewrite_whole(value.substr(hash + 1));
    }
  }
}

}  // namespace airlock::gateway
