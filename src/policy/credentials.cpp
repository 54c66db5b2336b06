#include "policy/credentials.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

constexpr auto kUsualHeaders = std::to_array<std::string_view>(
    {"Authorization", "X-Api-Key", "Api-Key", "ApiKey", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token"});

// A longer prefix comes before any shorter one that it starts with.
constexpr auto kKnownPrefixes = std::to_array<std::string_view>(
    {"github_pat_",   "ghp_",     "gho_",     "ghu_",        "ghs_",      "ghr_", "glpat-",   "sk-ant-api03-",
     "sk-ant-oat01-", "sk-ant-",  "sk-proj-", "sk-svcacct-", "sk-or-v1-", "sk-",  "sk_live_", "sk_test_",
     "rk_live_",      "rk_test_", "xoxb-",    "xoxp-",       "xapp-",     "hf_",  "npm_",     "pypi-",
     "AIza",          "gsk_",     "xai-",     "pplx-",       "r8_",       "e2b_", "tvly-"});

bool is_slot(const Credential& credential, std::string_view header) {
  const auto same = [&](std::string_view name) { return equal_ignoring_case(name, header); };
  return std::ranges::any_of(kUsualHeaders, same) || std::ranges::any_of(credential.slots.headers, same);
}

bool swap_in_header(const Credential& credential, std::string& value) {
  const auto [scheme, encoded] = cut(value, ' ');
  if (encoded && equal_ignoring_case(scheme, "Basic")) {
    auto pair = from_base64(trim(*encoded));
    if (pair && replace_all(*pair, credential.placeholder, credential.value)) {
      value = "Basic " + to_base64(*pair);
      return true;
    }
  }
  return replace_all(value, credential.placeholder, credential.value);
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

}  // namespace

void Slots::validate() const {
  for (const auto& name : headers) {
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
  const auto* const prefix =
      std::ranges::find_if(kKnownPrefixes, [&](auto known) { return value.starts_with(known); });
  return fmt::format("{}airlock{}", prefix != kKnownPrefixes.end() ? *prefix : "", randomness);
}

bool is_placeholder(std::string_view text) {
  const size_t mark = text.find("airlock");
  return mark != std::string_view::npos && text.size() - mark >= 32 && text.size() <= 128 &&
         is_word(text, "-_");
}

std::vector<std::string> add_credentials(std::span<const Credential> credentials, const Request& request,
                                         http::Head& head) {
  std::vector<std::string> used;
  // The reply to TRACE is the request itself.
  if (!request.tls || request.method == "TRACE" || request.method == "TRACK") return used;
  for (const auto& credential : credentials) {
    if (!any_matches(credential.rules, request)) continue;
    bool swapped = swap_in_query(credential, head.target);
    for (auto& header : head.headers) {
      if (is_slot(credential, header.name) && swap_in_header(credential, header.value)) swapped = true;
    }
    if (swapped) used.push_back(credential.name);
  }
  return used;
}

}  // namespace airlock::policy
