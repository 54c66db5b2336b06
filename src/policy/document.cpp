#include "policy/document.h"

#include <algorithm>

#include <boost/json/basic_parser_impl.hpp>
#include <toml++/toml.h>

namespace airlock::policy {
namespace {

using json_detail::member_path;
constexpr int kMaxDots = 20'000;
using Lines = std::map<std::string, size_t>;

json::value convert(const toml::node& node, const std::string& where, Lines& lines, int depth) {
  if (lines.size() > kMaxJsonValues)
    fail(Code::too_large, "the file has more than {} values", kMaxJsonValues);
  lines[where] = node.source().begin.line;
  // No field is this deep, so it will be refused for its type.
  if (depth > 8) return nullptr;
  if (const auto* table = node.as_table()) {
    json::object fields;
    for (const auto& [key, item] : *table)
      fields[key.str()] = convert(item, member_path(where, key.str()), lines, depth + 1);
    return fields;
  }
  if (const auto* array = node.as_array()) {
    json::array items;
    for (const auto& item : *array)
      items.push_back(convert(item, fmt::format("{}[{}]", where, items.size()), lines, depth + 1));
    return items;
  }
  if (const auto* text = node.as_string()) return json::string(text->get());
  if (const auto* number = node.as_integer()) return number->get();
  if (const auto* flag = node.as_boolean()) return flag->get();
  // A fraction or a date, which no field takes. Null would read as "absent".
  return 0.5;
}

// Hears from a JSON parser that is fed line by line.
class LineFinder {
 public:
  using Status = boost::system::error_code;
  static constexpr size_t max_object_size = SIZE_MAX, max_array_size = SIZE_MAX, max_key_size = SIZE_MAX,
                          max_string_size = SIZE_MAX;

  size_t line = 0;
  Lines lines;
  std::optional<std::string> repeated;

  bool on_object_begin(Status& status) { return enter(false, status); }
  bool on_array_begin(Status& status) { return enter(true, status); }
  bool on_object_end(size_t, Status&) { return leave(); }
  bool on_array_end(size_t, Status&) { return leave(); }
  bool on_key(json::string_view key, size_t, Status&) {
    key_ += key;
    return true;
  }
  bool on_key_part(json::string_view key, size_t size, Status& status) { return on_key(key, size, status); }
  bool on_string(json::string_view, size_t, Status& status) { return note(status); }
  bool on_int64(int64_t, json::string_view, Status& status) { return note(status); }
  bool on_uint64(uint64_t, json::string_view, Status& status) { return note(status); }
  bool on_double(double, json::string_view, Status& status) { return note(status); }
  bool on_bool(bool, Status& status) { return note(status); }
  bool on_null(Status& status) { return note(status); }
  bool on_string_part(json::string_view, size_t, Status&) { return true; }
  bool on_number_part(json::string_view, Status&) { return true; }
  bool on_comment_part(json::string_view, Status&) { return true; }
  bool on_comment(json::string_view, Status&) { return true; }
  bool on_document_begin(Status&) { return true; }
  bool on_document_end(Status&) { return true; }

 private:
  struct Container {
    std::string where;
    bool is_array;
    size_t size = 0;
  };

  bool note(Status& status) {
    if (!open_.empty()) {
      Container& parent = open_.back();
      latest_ = parent.is_array ? fmt::format("{}[{}]", parent.where, parent.size++)
                                : member_path(parent.where, std::exchange(key_, ""));
    }
    if (lines.size() > kMaxJsonValues)
      fail(Code::too_large, "the file has more than {} values", kMaxJsonValues);
    if (lines.emplace(latest_, line).second) return true;
    repeated = latest_;
    status = json::error::syntax;
    return false;
  }
  bool enter(bool is_array, Status& status) {
    if (!note(status)) return false;
    open_.push_back({latest_, is_array});
    return true;
  }
  bool leave() {
    open_.pop_back();
    return true;
  }

  std::vector<Container> open_;
  std::string key_;
  std::string latest_;
};

}  // namespace

Document::Document(std::string name, std::string_view text) : name_(std::move(name)) {
  text = without_bom(text);
  if (text.find('\0') != std::string_view::npos) refuse_line(1, "it is not UTF-8 text; save it as UTF-8");
  trim(text).starts_with('{') ? read_json(text) : read_toml(text);
}

void Document::read_toml(std::string_view text) {
  // toml++ takes a stack frame for each part of a dotted key, and has no limit of its own.
  if (std::ranges::count(text, '.') > kMaxDots)
    refuse_line(1,
                fmt::format("a TOML file can have at most {} dots ('.') in all; use JSON for a larger file",
                            kMaxDots));
  try {
    value_ = convert(toml::parse(text), "", lines_, 0);
  } catch (const toml::parse_error& error) {
    refuse_line(error.source().begin.line, "malformed TOML: " + printable(error.description()));
  }
}

void Document::read_json(std::string_view text) {
  json::basic_parser<LineFinder> parser{json::parse_options()};
  LineFinder& finder = parser.handler();
  boost::system::error_code error;
  for (const auto line : split(text, '\n')) {
    ++finder.line;
    const std::string piece = std::string(line) + "\n";
    const bool consumed = parser.done()
                              ? trim(piece).empty()
                              : parser.write_some(true, piece.data(), piece.size(), error) == piece.size();
    // The later one would silently replace the earlier, which may be a list of denials.
    if (finder.repeated)
      refuse_line(finder.line, fmt::format("field {} is given twice", quote(*finder.repeated)));
    if (error || !consumed)
      refuse_line(finder.line, "malformed JSON: " + (error ? error.message() : "extra data"));
  }
  if (!parser.done()) parser.write_some(false, "", 0, error);
  if (error) refuse_line(finder.line, "malformed JSON: " + error.message());
  lines_ = std::move(finder.lines);
  value_ = parse_json(text);
}

void Document::refuse(const std::string& where, std::string_view message) const {
  const auto found = lines_.find(where);
  refuse_line(found != lines_.end() ? found->second : 1, message);
}

void Document::refuse_line(size_t line, std::string_view message) const {
  fail(Code::invalid_request, "{}:{}: {}", printable(name_), std::max<size_t>(line, 1), message);
}

}  // namespace airlock::policy
