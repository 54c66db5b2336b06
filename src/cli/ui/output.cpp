#include "cli/ui/output.h"

#include <algorithm>

#include <unistd.h>

namespace airlock::cli {
namespace {

size_t characters_in(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string indented(const json::value& value, const std::string& margin) {
  const std::string inner = margin + "  ";
  Strings lines;
  if (const auto* object = value.if_object()) {
    for (const auto& field : *object)
      lines.push_back(inner + compact_json(json::string(field.key())) + ": " +
                      indented(field.value(), inner));
  } else if (const auto* array = value.if_array()) {
    for (const auto& item : *array) lines.push_back(inner + indented(item, inner));
  }
  if (lines.empty()) return compact_json(value);
  const std::string_view brackets = value.is_object() ? "{}" : "[]";
  return fmt::format("{}\n{}\n{}{}", brackets[0], join(lines, ",\n"), margin, brackets[1]);
}

}  // namespace

// JSON escapes only the C0 controls, and a terminal obeys C1 controls too.
std::string compact_json(const json::value& value) {
  std::string text = to_text(value);
  for (int code = 0x80; code < 0xa0; ++code)
    replace_all(text, std::string{'\xc2', static_cast<char>(code)}, fmt::format("\\u{:04x}", code));
  return text;
}

void print_line(std::string_view line) { write_all(STDOUT_FILENO, fmt::format("{}\n", line)); }

void print_json(const json::value& value) { print_line(indented(value, "")); }

void print_notice(std::string_view message) {
  Strings lines;
  for (const auto line : split(message, '\n')) lines.push_back(printable(line));
  report("airlock: " + join(lines, "\n  "));
}

void print_table(const Strings& headings, std::vector<Strings> rows, const ListOptions& format) {
  if (!format.quiet) rows.insert(rows.begin(), headings);
  std::vector<size_t> widths(format.quiet ? 1 : headings.size());
  for (auto& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      row[column] = printable(row[column]);
      widths[column] = std::max(widths[column], characters_in(row[column]));
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < widths.size(); ++column)
      line += fmt::format("{:<{}}  ", row[column], widths[column]);
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void warn_if_damaged(const std::string& id, const OptionalString& damage) {
  if (damage) print_notice(fmt::format("{} is damaged: {}", id, *damage));
}

std::string list_briefly(const Strings& names) {
  constexpr size_t kMost = 20;
  if (names.size() <= kMost) return join(names, ", ");
  return fmt::format("{}, and {} more", join({names.begin(), names.begin() + kMost}, ", "),
                     names.size() - kMost);
}

void report_dropped(const json::value& before, const json::value& after) {
  const auto items_of = [](const json::value* setting) {
    Strings items;
    if (setting == nullptr || setting->is_null() || *setting == false) return items;
    for (const auto& item : setting->is_array() ? setting->get_array() : json::array(1, *setting))
      items.push_back(item.is_string() ? "'" + std::string(item.get_string()) + "'" : to_text(item));
    return items;
  };
  for (const auto& setting : before.as_object()) {
    Strings dropped = items_of(&setting.value());
    Strings kept = items_of(after.as_object().if_contains(setting.key()));
    std::ranges::sort(kept);
    std::erase_if(dropped, [&](const std::string& item) { return std::ranges::binary_search(kept, item); });
    if (!dropped.empty())
      print_notice(fmt::format("dropped {}: {}", std::string_view(setting.key()), list_briefly(dropped)));
  }
}

int for_each_reporting(const Strings& names, const std::function<void(const std::string&)>& action) {
  int status = 0;
  for (const auto& name : names) {
    try {
      action(name);
    } catch (const Error& error) {
      print_notice(error.what());
      status = 1;
    }
  }
  return status;
}

}  // namespace airlock::cli
