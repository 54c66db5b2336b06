#include "cli/session/variables.h"

#include <algorithm>

#include "base/os/files.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::cli {
namespace {

void take_own_value(StringMap& env, const std::string& name) {
  if (const char* own = std::getenv(name.c_str())) env[name] = own;
}

std::string_view take_line(std::string_view& text) {
  return take_up_to(text, std::min(text.find('\n'), text.size()) + 1);
}

// `text` starts with the opening quote. Empty if there is no closing one.
OptionalString take_quoted(std::string_view& text) {
  static const std::map<char, char> kEscapes{{'n', '\n'}, {'r', '\r'},  {'t', '\t'},
                                             {'"', '"'},  {'\\', '\\'}, {'$', '$'}};
  const char mark = take_up_to(text, 1)[0];
  for (std::string value; !text.empty();) {
    const char next = take_up_to(text, 1)[0];
    if (next == mark) return value;
    const bool is_escape = mark == '"' && next == '\\' && !text.empty() && kEscapes.contains(text[0]);
    value += is_escape ? kEscapes.at(take_up_to(text, 1)[0]) : next;
  }
  return std::nullopt;
}

// A comment begins at a '#' that follows white space.
std::string_view without_comment(std::string_view line) {
  return trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

}  // namespace

StringMap parse_env_file(const std::string& name, std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    fail(Code::invalid_request, "{} is not UTF-8 text: save it as UTF-8", printable(name));
  std::string whole(without_bom(text));
  replace_all(whole, "\r\n", "\n");
  replace_all(whole, "\r", "\n");
  StringMap env;
  for (std::string_view rest = whole; !rest.empty();) {
    const std::string_view from_here = rest;
    // The line itself is never shown, since it may hold a key.
    const auto refuse = [&](std::string_view why) {
      const auto number = std::ranges::count(whole, '\n') - std::ranges::count(from_here, '\n') + 1;
      fail(Code::invalid_request, "{}:{}: {}", printable(name), number, why);
    };
    const std::string_view line = take_line(rest);
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    const auto [left, right] = cut(line, '=');
    std::string_view variable = right ? trim(left) : without_comment(left);
    if (variable.starts_with("export ")) variable = trim(variable.substr(7));
    if (variable.empty() || !is_word(variable, "_.-")) refuse("the line is not NAME=VALUE");
    if (!right) {
      take_own_value(env, std::string(variable));
    } else if (!trim(*right).starts_with('"') && !trim(*right).starts_with('\'')) {
      env[std::string(variable)] = without_comment(*right);
    } else {
      rest = from_here.substr(line.find_first_of("\"'", left.size()));
      const auto value = take_quoted(rest);
      if (!value) refuse("the value has no closing quote");
      const std::string_view after = trim(take_line(rest));
      if (!after.empty() && !after.starts_with('#')) refuse("there is text after the value's closing quote");
      env[std::string(variable)] = value.value();
    }
  }
  return env;
}

StringMap parse_env(const Strings& entries, const Strings& files) {
  StringMap env;
  for (const auto& file : files) {
    for (const auto& [name, value] : parse_env_file(file, read_file(file, kMiB))) env[name] = value;
  }
  for (const auto& entry : entries) {
    const auto [name, value] = cut(entry, '=');
    if (value) env[std::string(name)] = *value;
    if (!value) take_own_value(env, entry);
  }
  return env;
}

}  // namespace airlock::cli
