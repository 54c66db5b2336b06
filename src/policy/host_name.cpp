#include "policy/host_name.h"

#include <algorithm>

#include <idn2.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

[[noreturn]] void not_a_name(std::string_view text, std::string_view why) {
  fail(Code::invalid_request, "{} is not a host name: {}", quote(text), why);
}

std::string to_ascii(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return to_lower(text);
  uint8_t* converted = nullptr;
  const std::string input(text);
  const int result = idn2_lookup_u8(reinterpret_cast<const uint8_t*>(input.c_str()), &converted,
                                    IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
  const std::unique_ptr<uint8_t, decltype(&idn2_free)> owner(converted, idn2_free);
  if (result != IDN2_OK) not_a_name(text, idn2_strerror(result));
  return reinterpret_cast<const char*>(converted);
}

// Resolvers read "2130706433" and "0x7f.1" as addresses, going by the last label.
bool is_number(std::string_view label) {
  return label.starts_with("0x") ? label.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos
                                 : std::ranges::all_of(label, is_digit);
}

}  // namespace

HostName HostName::parse(std::string_view text) {
  if (has_control(text)) not_a_name(text, "it has a control character");
  if (text.find(':') != std::string_view::npos) not_a_name(text, "it has a ':'");
  std::string name = to_ascii(text);
  if (name.ends_with('.')) name.pop_back();
  if (name.empty() || name.size() > 253) not_a_name(text, "it must have 1 to 253 characters");
  const auto labels = split(name, '.');
  for (const auto label : labels) {
    if (label.empty() || label.size() > 63) not_a_name(text, "each label must have 1 to 63 characters");
    if (!is_word(label, "-_")) not_a_name(text, "only letters, digits, '-' and '_' are allowed");
  }
  if (is_number(labels.back())) not_a_name(text, "it ends in a number");
  return HostName(std::move(name));
}

bool HostName::is_below(const HostName& parent) const {
  return name_.size() > parent.name_.size() && name_.ends_with(parent.name_) &&
         name_[name_.size() - parent.name_.size() - 1] == '.';
}

}  // namespace airlock::policy
