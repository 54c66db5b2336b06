// Results go to standard output, and all else to standard error. What a guest may have chosen is made
// printable.
#pragma once

#include <functional>

#include "base/json.h"
#include "cli/commands/actions.h"

namespace airlock::cli {

std::string compact_json(const json::value& value);
void print_line(std::string_view line);
void print_json(const json::value& value);
// "airlock: MESSAGE" on standard error.
void complain(std::string_view message);

// A field of a reply as plain text; empty for null.
std::string text_of(const json::value& object, std::string_view field);

Strings strings_of(const json::value& object, std::string_view field);
uint64_t number_of(const json::value& object, std::string_view field);
// The output that an event of a stream carries, if any.
std::string bytes_in(const json::value& event);

// `to_row` gives an item's cells, of which the first is what -q prints.
void print_list(const json::array& items, const ListOptions& format, const Strings& headings,
                const std::function<Strings(const json::value&)>& to_row);

// For a sandbox or a snapshot.
void warn_if_damaged(const json::value& item);

// The first few, with commas between them, and the count of the rest.
std::string list_briefly(const Strings& names);

// Names each setting of `before` that `after` lacks: an item of a list, or a value that has gone or changed.
void report_dropped(const json::value& before, const json::value& after);

// Goes on past failures, which it reports. Returns the exit status.
int for_each_reporting(const Strings& names, const std::function<void(const std::string&)>& action);

}  // namespace airlock::cli
