#include "policy/credentials/masks.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace airlock::policy {
namespace {

// A longer prefix comes before any shorter one that it starts with.
constexpr auto kKnownPrefixes = std::to_array<std::string_view>(
    {"github_pat_",   "ghp_",     "gho_",     "ghu_",        "ghs_",      "ghr_", "glpat-",   "sk-ant-api03-",
     "sk-ant-oat01-", "sk-ant-",  "sk-proj-", "sk-svcacct-", "sk-or-v1-", "sk-",  "sk_live_", "sk_test_",
     "rk_live_",      "rk_test_", "xoxb-",    "xoxp-",       "xapp-",     "hf_",  "npm_",     "pypi-",
     "AIza",          "gsk_",     "xai-",     "pplx-",       "r8_",       "e2b_", "tvly-"});

constexpr size_t kShortestMask = 8;

// The base64 digits that depend on `bytes` alone, when `shift` other bytes of a group of three precede them.
std::string base64_core(std::string_view bytes, size_t shift) {
  const size_t first = (8 * shift + 5) / 6;
  const size_t end = std::max(first, 8 * (shift + bytes.size()) / 6);
  return to_base64(std::string(shift, '\0').append(bytes)).substr(first, end - first);
}

// Encoders differ in the case of their hex digits, and in what they make of '/' and ' '.
void add_url_spellings(std::vector<Mask>& masks, const Mask& plain) {
  const std::string upper = percent_encode(plain.secret);
  if (upper == plain.secret) return;
  std::string lower = upper;
  for (size_t at = 0; (at = lower.find('%', at)) != std::string::npos; at += 3)
    lower.replace(at, 3, to_lower(lower.substr(at, 3)));
  std::string in_path = upper;
  replace_all(in_path, "%2F", "/");
  std::string in_form = upper;
  replace_all(in_form, "%20", "+");
  for (const auto& spelling : {upper, lower, in_path, in_form})
    add_mask(masks, {spelling, plain.placeholder, plain.public_bytes, plain.earned_id});
}

}  // namespace

std::string_view known_prefix(std::string_view text) {
  const auto* const prefix =
      std::ranges::find_if(kKnownPrefixes, [&](auto known) { return text.starts_with(known); });
  return prefix != kKnownPrefixes.end() ? *prefix : "";
}

std::string fit_placeholder(std::string_view placeholder, size_t length) {
  std::string fitted(placeholder);
  fitted.resize(length, '*');
  return fitted;
}

void add_mask(std::vector<Mask>& masks, Mask mask) {
  if (mask.secret.size() >= kShortestMask && std::ranges::count(masks, mask.secret, &Mask::secret) == 0)
    masks.push_back(std::move(mask));
}

void add_spellings(std::vector<Mask>& masks, const std::string& value, const std::string& placeholder,
                   std::optional<size_t> earned_id) {
  if (value.size() < kShortestMask) return;
  // What a placeholder has kept of its value comes before this word. More may agree by chance.
  const size_t known = std::min<size_t>(std::ranges::mismatch(value, placeholder).in1 - value.begin(),
                                        placeholder.find("airlock"));
  add_mask(masks, {value, placeholder, known, earned_id});
  add_url_spellings(masks, {value, placeholder, known, earned_id});
  std::string escaped = value;
  for (const std::string special : {"\\", "\"", "/"}) {
    if (replace_all(escaped, special, "\\" + special))
      add_mask(masks, {escaped, placeholder, known, earned_id});
  }

  // These masks are encoded like the value, so that the text around them still decodes.
  const std::string fitted = fit_placeholder(placeholder, value.size());
  for (size_t shift = 0; shift < 3; ++shift) {
    const std::string digits = base64_core(value, shift);
    const std::string mask = base64_core(fitted, shift);
    const size_t public_digits = base64_core(value.substr(0, known), shift).size();
    const auto add = [&](const std::string& spelling, const std::string& its_mask) {
      add_mask(masks, {spelling, its_mask, public_digits, earned_id, Mask::Encoding::base64});
    };
    add(with_url_alphabet(digits), with_url_alphabet(mask));
    add(digits, mask);
    // Some JSON encoders escape '/'.
    if (std::string in_json = digits; replace_all(in_json, "/", "\\/")) add(in_json, mask);
  }
  add_mask(masks, {to_hex(value), to_hex(fitted), known * 2, earned_id, Mask::Encoding::hex});
  add_mask(masks,
           {to_upper(to_hex(value)), to_upper(to_hex(fitted)), known * 2, earned_id, Mask::Encoding::hex});
}

bool is_ordinary_word(std::string_view value) {
  return value.size() < 16 && std::ranges::all_of(value, is_letter);
}

}  // namespace airlock::policy
