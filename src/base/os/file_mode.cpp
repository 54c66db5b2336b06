#include "base/os/file_mode.h"

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock {
namespace {

constexpr std::string_view kOperators = "+-=";

[[noreturn]] void not_a_mode(std::string_view change) {
  fail(Code::invalid_request, "{} is not a file's mode: write it like 755, or like u=rwX,go=rX",
       quote(change));
}

mode_t bits_of_classes(std::string_view classes) {
  if (classes.empty() || contains(classes, "a")) return 07777;
  return (contains(classes, "u") ? 04700 : 0) | (contains(classes, "g") ? 02070 : 0) |
         (contains(classes, "o") ? 01007 : 0);
}

// For all three classes. Empty if these are not permissions.
std::optional<mode_t> bits_of_permissions(std::string_view letters, mode_t mode) {
  if (is_one_of(letters, {"u", "g", "o"}))
    return ((mode >> (3 * std::string_view("ogu").find(letters))) & 7) * 0111;
  if (letters.find_first_not_of("rwxXst") != std::string_view::npos) return std::nullopt;
  const auto has = [&](const char* letter) { return contains(letters, letter); };
  const bool executes = has("x") || (has("X") && (S_ISDIR(mode) || (mode & 0111) != 0));
  return (has("r") ? 0444 : 0) | (has("w") ? 0222 : 0) | (executes ? 0111 : 0) | (has("s") ? 06000 : 0) |
         (has("t") ? 01000 : 0);
}

}  // namespace

mode_t changed_mode(mode_t mode, std::string_view change) {
  if (const auto octal = parse_integer<mode_t>(change, 8); octal && *octal <= 07777)
    return (mode & S_IFMT) | *octal;
  for (std::string_view clause : split(change, ',')) {
    const mode_t classes = bits_of_classes(take_up_to(clause, clause.find_first_not_of("ugoa")));
    do {
      const std::string_view operation = take_up_to(clause, 1);
      const auto bits = bits_of_permissions(take_up_to(clause, clause.find_first_of(kOperators)), mode);
      if (operation.empty() || !contains(kOperators, operation) || !bits) not_a_mode(change);
      if (operation == "=") mode &= ~classes;
      mode = operation == "-" ? mode & ~(*bits & classes) : mode | (*bits & classes);
    } while (!clause.empty());
  }
  return mode;
}

}  // namespace airlock
