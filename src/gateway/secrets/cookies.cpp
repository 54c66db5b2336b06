#include "gateway/secrets/cookies.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gateway/secrets/sealed_value.h"

namespace airlock::gateway {
namespace {

using policy::Credential;

// What a sealed cookie's note can be.
constexpr std::string_view kUnboundCookie = "u";
constexpr std::string_view kEarnedCookie = "e";
constexpr std::string_view kConfidentialCookie = "c";

struct Cookie {
  static Cookie parse(std::string_view text) {
    const auto [before, after] = cut(text, '=');
    return after ? Cookie{trim(before), trim(*after)} : Cookie{"", trim(before)};
  }
  std::string with_value(std::string_view other) const {
    return name.empty() ? std::string(other) : fmt::format("{}={}", name, other);
  }
  // The name is sealed in, so that the guest cannot move a value to a cookie that the host shows or stores.
  std::string purpose() const { return fmt::format("cookie {}", name); }

  // A page's script has to copy such a cookie into its forms, and it logs nobody in. Its characters leave no
  // room for a second cookie, which a lenient server might find after a comma or a space.
  bool is_csrf_token() const {
    const std::string lower = to_lower(name);
    return contains_any(lower, {"csrf", "xsrf"}) && !contains(lower, "session") && is_word(name, "-_.") &&
           is_word(value, "-_.=%+/:|");
  }

  bool is_named_as_login() const {
    const std::string lower = to_lower(name);
    return contains_any(lower, {"sess", "token", "auth", "sid_", "sid-"}) || lower.ends_with("sid");
  }

  std::string_view name;
  std::string_view value;
};

template <class Predicate>
const Credential* first_secret(std::span<const Credential> credentials, Predicate predicate) {
  const auto found = std::ranges::find_if(
      credentials, [&](const Credential& each) { return !each.value.empty() && predicate(each); });
  return found != credentials.end() ? &*found : nullptr;
}

struct OpenedCookie {
  SealedCookie cookie;
  bool may_go = false;
};

std::optional<OpenedCookie> open_cookie(const Cookie& cookie, std::span<const Credential> credentials,
                                        const policy::Request& request) {
  std::optional<OpenedCookie> opened;
  // One secret can be bound twice, with different rules.
  for (const Credential& credential : credentials) {
    const auto content = unseal(credential.sealing_key, cookie.purpose(), cookie.value);
    if (!content) continue;
    const bool earned = content->note != kUnboundCookie;
    opened = {{earned ? &credential : nullptr, content->partners, content->note == kConfidentialCookie,
               content->value, std::string(cookie.value)},
              earned
                  ? policy::applies_to(credential, request) && partners_allow(*content, credentials, request)
                  : policy::is_for_host(credential, request)};
    if (opened->may_go) break;
  }
  return opened;
}

}  // namespace

const Credential* exclusive_secret(std::span<const Credential> credentials, const policy::Request& request) {
  return first_secret(credentials, [&](const Credential& each) {
    return !each.slots.allow_other_credentials && policy::is_for_host(each, request);
  });
}

std::optional<SealedCookie> seal_cookie(std::string& set_cookie, std::span<const Credential> credentials,
                                        const policy::Request& request, std::span<const Credential> carried) {
  const auto [pair, attributes] = cut(set_cookie, ';');
  const Cookie cookie = Cookie::parse(pair);
  const bool hidden_from_scripts = contains(to_lower(attributes.value_or("")), "httponly");
  if (cookie.value.empty() || (cookie.is_csrf_token() && !hidden_from_scripts)) return std::nullopt;

  // A host may turn a visitor's session into the secret's later, so it is enough that the secret could have
  // come.
  const Credential* earner =
      !carried.empty() ? &carried.front() : first_secret(credentials, [&](const Credential& each) {
        return policy::applies_to(each, request);
      });
  const Credential* sealer = earner != nullptr ? earner : exclusive_secret(credentials, request);
  if (sealer == nullptr) return std::nullopt;

  SealedCookie sealed{
      .earner = earner, .partners = partners_of_first(carried), .value = std::string(cookie.value)};
  sealed.is_confidential =
      earner != nullptr && !cookie.is_csrf_token() &&
      (cookie.value.size() >= (hidden_from_scripts ? 16 : 24) || cookie.is_named_as_login());
  const auto note = sealed.is_confidential ? kConfidentialCookie
                    : earner != nullptr    ? kEarnedCookie
                                           : kUnboundCookie;
  sealed.placeholder =
      seal(sealer->sealing_key, cookie.purpose(), {std::string(note), sealed.value, sealed.partners});
  set_cookie = cookie.with_value(sealed.placeholder) + (attributes ? ";" + std::string(*attributes) : "");
  return sealed;
}

std::vector<SealedCookie> open_cookies(http::Headers& headers, std::span<const Credential> credentials,
                                       const policy::Request& request) {
  const Credential* exclusive = exclusive_secret(credentials, request);
  std::vector<SealedCookie> swapped;
  std::vector<std::string> outgoing;
  for (const auto& header : headers) {
    if (!equal_ignoring_case(header.name, "Cookie")) continue;
    for (const auto text : split(header.value, ';')) {
      const Cookie cookie = Cookie::parse(text);
      if (auto opened = open_cookie(cookie, credentials, request)) {
        if (!opened->may_go) continue;
        outgoing.push_back(cookie.with_value(opened->cookie.value));
        swapped.push_back(std::move(opened->cookie));
      } else if (exclusive != nullptr && !sealed_placeholders_in(cookie.value).empty()) {
        // Without it the host sets a new one. A refusal would last for as long as the client keeps it.
        continue;
      } else if (exclusive != nullptr && !cookie.value.empty() && !cookie.is_csrf_token()) {
        policy::refuse_other_credential(
            fmt::format("the cookie {}, which this host did not set,", quote(cookie.name)), *exclusive);
      } else if (!trim(text).empty()) {
        outgoing.emplace_back(trim(text));
      }
    }
  }
  headers.remove("Cookie");
  if (!outgoing.empty()) headers.add("Cookie", join(outgoing, "; "));
  return swapped;
}

}  // namespace airlock::gateway
