// Results go to standard output, and all else to standard error. What a guest may have chosen is made
// printable.
#pragma once

#include <functional>

#include "base/json.h"
#include "cli/commands/actions.h"
#include "client/response.h"

namespace airlock::cli {

std::string compact_json(const json::value& value);
void print_line(std::string_view line);
void print_json(const json::value& value);
// "airlock: MESSAGE" on standard error.
void print_notice(std::string_view message);

// A value as plain text; empty for null.
template <class T>
std::string text_of(const T& value) {
  const json::value converted = to_json(value);
  if (converted.is_null()) return "";
  return converted.is_string() ? std::string(converted.get_string()) : to_text(converted);
}
// The same for a field of a reply that has been left as JSON.
inline std::string text_of(const json::value& object, std::string_view field) {
  return text_of(object.at(field));
}

template <class T>
Strings texts_of(const std::vector<T>& values) {
  Strings texts;
  for (const auto& value : values) texts.push_back(text_of(value));
  return texts;
}

// With -q, only the first column is printed.
void print_table(const Strings& headings, std::vector<Strings> rows, const ListOptions& format);

// `to_row` gives the cells of an item.
template <class Item>
void print_list(const json::array& items, const ListOptions& format, const Strings& headings,
                const std::function<Strings(const Item&)>& to_row) {
  if (format.json) return print_json(items);
  std::vector<Strings> rows;
  for (const auto& item : items) rows.push_back(to_row(client::parse_reply<Item>(item)));
  print_table(headings, std::move(rows), format);
}

// For a sandbox, a snapshot or a volume.
void warn_if_damaged(const std::string& id, const OptionalString& damage);

// The first few, with commas between them, and the count of the rest.
std::string list_briefly(const Strings& names);

// Names each setting of `before` that `after` lacks: an item of a list, or a value that has gone or changed.
void report_dropped(const json::value& before, const json::value& after);

// Goes on past failures, which it reports. Returns the exit status.
int for_each_reporting(const Strings& names, const std::function<void(const std::string&)>& action);

}  // namespace airlock::cli
