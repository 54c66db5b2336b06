#include "policy/credentials/credentials.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

constexpr auto kUsualHeaders = std::to_array<std::string_view>(
    {"Authorization", "X-Api-Key", "Api-Key", "ApiKey", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token"});

constexpr std::string_view kValueMark = "{}";

std::string_view injected_name(const Slots& slots) {
  return slots.inject ? trim(cut(*slots.inject, ':').before) : "";
}

bool is_slot(const Credential& credential, std::string_view as_written) {
  // CGI-style servers read '_' as '-'.
  std::string header(as_written);
  std::ranges::replace(header, '_', '-');
  const auto same = [&](std::string_view name) {
    return name.size() == header.size() &&
           (equal_ignoring_case(name, header) || equal_ignoring_case(name, as_written));
  };
  return std::ranges::any_of(kUsualHeaders, same) || std::ranges::any_of(credential.slots.headers, same) ||
         same(injected_name(credential.slots));
}

// What follows "Basic ", if the value starts so.
std::optional<std::string_view> basic_part(std::string_view value) {
  const auto [scheme, rest] = cut(value, ' ');
  return rest && equal_ignoring_case(scheme, "Basic") ? std::optional(trim(*rest)) : std::nullopt;
}

// Whether it has the placeholder, and no room for another credential beside that.
bool holds_only(std::string value, const std::string& placeholder) {
  if (const auto pair = basic_pair(value)) {
    const auto [user, password] = cut(*pair, ':');
    if (user == placeholder) return password.value_or("").size() < 16;
    return password == placeholder && user.size() <= 64 && known_prefix(user).empty();
  }
  if (const auto [scheme, rest] = cut(value, ' '); rest && scheme.size() < 20) value = std::string(*rest);
  return replace_all(value, placeholder, "") && value.size() < 16;
}

void inject(const Credential& credential, http::Headers& headers) {
  const std::string_view name = injected_name(credential.slots);
  if (name.empty() || !headers.get(name).value_or("").empty()) return;
  std::string value(trim(cut(*credential.slots.inject, ':').after.value_or("")));
  replace_all(value, kValueMark, credential.placeholder);
  if (const auto pair = basic_part(value); pair && pair->find(':') != std::string_view::npos)
    value = "Basic " + to_base64(*pair);
  headers.set(name, value);
}

std::optional<size_t> earned_id_of(const Credential& credential) {
  return credential.is_earned ? std::optional(std::hash<std::string>()(credential.value)) : std::nullopt;
}

bool swap_in_header(const Credential& credential, std::string& value, std::vector<Mask>& masks) {
  auto pair = basic_pair(value);
  if (!pair || !replace_all(*pair, credential.placeholder, credential.value))
    return replace_all(value, credential.placeholder, credential.value);
  const std::string encoded = to_base64(*pair);
  add_mask(masks,
           {encoded, std::string(basic_part(value).value()), encoded.size(), earned_id_of(credential)});
  value = "Basic " + encoded;
  return true;
}

bool swap_in_query(const Credential& credential, std::string& target) {
  const auto [path, query] = cut(target, '?');
  if (!query) return false;
  bool swapped = false;
  std::vector<std::string> parameters;
  for (const auto parameter : split(*query, '&')) {
    const auto [name, value] = cut(parameter, '=');
    const bool slot = value == credential.placeholder && std::ranges::count(credential.slots.query, name) > 0;
    parameters.push_back(slot ? fmt::format("{}={}", name, percent_encode(credential.value))
                              : std::string(parameter));
    swapped = swapped || slot;
  }
  target = fmt::format("{}?{}", path, join(parameters, "&"));
  return swapped;
}

bool swap_everywhere(const Credential& credential, http::Head& head, std::vector<Mask>& masks) {
  inject(credential, head.headers);
  bool swapped = swap_in_query(credential, head.target);
  for (auto& header : head.headers) {
    if (is_slot(credential, header.name) && swap_in_header(credential, header.value, masks)) swapped = true;
  }
  return swapped;
}

}  // namespace

void Slots::validate() const {
  std::vector<std::string> names = headers;
  if (inject) {
    // It is not quoted back: a real value may have been typed in place of the mark.
    if (cut(*inject, ':').after.value_or("").find(kValueMark) == std::string::npos || has_control(*inject))
      fail(Code::invalid_request, "the header to inject must look like 'Authorization: Bearer {}'",
           kValueMark);
    names.emplace_back(injected_name(*this));
  }
  for (const auto& name : names) {
    if (!http::is_token(name) || is_managed_header(name)) {
      fail(Code::invalid_request, "the header {} cannot carry a secret", quote(name));
    }
  }
  for (const auto& name : query) {
    if (name.empty() || !is_word(name, "-._~")) {
      fail(Code::invalid_request, "{} is not the name of a query parameter", quote(name));
    }
  }
}

std::string make_placeholder(std::string_view value, std::string_view randomness) {
  return fmt::format("{}airlock{}", known_prefix(value), randomness);
}

bool is_placeholder(std::string_view text) {
  const size_t mark = text.find("airlock");
  return mark != std::string_view::npos && text.size() - mark >= 32 && text.size() <= 128 &&
         is_word(text, "-_");
}

std::optional<std::string> basic_pair(std::string_view value) {
  const auto encoded = basic_part(value);
  return encoded ? from_base64(*encoded) : std::nullopt;
}

bool is_for_host(const Credential& credential, const Request& request) {
  return std::ranges::any_of(credential.rules, [&](const Rule& rule) {
    return rule.protocol() == Protocol::http && rule.matches_name(request.host);
  });
}

bool is_usual_slot(std::string_view header) { return is_slot({}, header); }

std::vector<Mask> spellings_of(const Credential& credential) {
  if (credential.spellings) return *credential.spellings;
  std::vector<Mask> masks;
  add_spellings(masks, credential.value, credential.placeholder, earned_id_of(credential));
  if (const auto* aws = std::get_if<AwsSecretKey>(&credential.kind))
    add_spellings(masks, aws->session_token, credential.placeholder, std::nullopt);
  return masks;
}

void add_masks(std::vector<Mask>& masks, std::span<const Credential> credentials, const Request& request) {
  for (const auto& credential : credentials) {
    if (!is_for_host(credential, request)) continue;
    if (masks.empty()) {
      masks = spellings_of(credential);
    } else {
      for (Mask& mask : spellings_of(credential)) add_mask(masks, std::move(mask));
    }
  }
}

bool applies_to(const Credential& credential, const Request& request) {
  // The reply to TRACE is the request itself.
  return request.tls && request.method != "TRACE" && request.method != "TRACK" &&
         any_matches(credential.rules, request);
}

void require_unexpired(const Credential& credential, int64_t now) {
  if (!credential.expires_at || *credential.expires_at > now) return;
  const auto* minted = std::get_if<MintedToken>(&credential.kind);
  fail(Code::forbidden, "the secret {} has expired, and {}", credential.name,
       minted == nullptr         ? "its source has given no new value"
       : minted->problem.empty() ? "no daemon has renewed it"
                                 : "cannot be renewed: " + minted->problem);
}

void refuse_other_credential(std::string_view where, const Credential& bound) {
  fail(Code::forbidden,
       "{} holds a credential that is not the placeholder of the secret {}; to allow that, store the "
       "secret with --allow-other-credentials",
       where, bound.name);
}

void refuse_other_credentials(std::span<const Credential> credentials, const Request& request,
                              const http::Head& head) {
  for (const auto& bound : credentials) {
    if (bound.slots.allow_other_credentials || !is_for_host(bound, request)) continue;
    const auto require_ours = [&](std::string_view slot, std::string_view value) {
      const auto is_ours = [&](const Credential& any) {
        return holds_only(std::string(value), any.placeholder);
      };
      if (value.empty() || std::ranges::any_of(credentials, is_ours)) return;
      refuse_other_credential(quote(slot), bound);
    };
    for (const auto& header : head.headers) {
      if (is_slot(bound, header.name)) require_ours(header.name, header.value);
    }
    const std::string query = request.query.value_or("");
    for (const auto parameter : split(query, '&')) {
      const auto [name, value] = cut(parameter, '=');
      if (std::ranges::count(bound.slots.query, percent_decode(name).value_or("")) > 0)
        require_ours(name, value.value_or(""));
    }
  }
}

Additions add_credentials(std::span<const Credential> credentials, const Request& request, http::Head& head,
                          int64_t now) {
  Additions added;
  add_masks(added.masks, credentials, request);
  for (const auto& credential : credentials) {
    if (!credential.is_token() || !applies_to(credential, request)) continue;
    if (credential.sets) {
      head.headers.set(credential.sets->name, credential.sets->value);
      if (credential.name.empty()) continue;
    } else if (!swap_everywhere(credential, head, added.masks)) {
      continue;
    }
    require_unexpired(credential, now);
    if (std::ranges::count(added.names, credential.name) == 0) added.names.push_back(credential.name);
  }
  return added;
}

}  // namespace airlock::policy
