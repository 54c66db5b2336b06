#include "base/json.h"

#include <array>

#include <boost/json/serialize.hpp>
#include <boost/json/stream_parser.hpp>

namespace airlock {

json::value parse_json(std::string_view text) {
  json::parse_options options;
  options.allow_invalid_utf8 = true;
  // Its working space, for most messages.
  alignas(json::value) std::array<unsigned char, 4096> stack;
  json::stream_parser parser({}, options, stack.data(), stack.size());
  boost::system::error_code error;
  const size_t consumed = parser.write(without_bom(text), error);
  if (!error) parser.finish(error);
  // The text is not quoted back, since it may hold a secret.
  if (error) fail(Code::invalid_request, "malformed JSON at byte {}: {}", consumed, error.message());
  return parser.release();
}

std::string to_text(const json::value& value) { return json::serialize(value); }

json::value with_unknown_fields(json::value next, const json::value& known, const json::value& stored) {
  if (next.kind() != known.kind() || next.kind() != stored.kind()) return next;
  if (json::object* fields = next.if_object()) {
    for (const auto& [name, value] : stored.get_object()) {
      const json::value* known_value = known.get_object().if_contains(name);
      json::value* next_value = fields->if_contains(name);
      if (known_value == nullptr) {
        fields->emplace(name, value);
      } else if (next_value != nullptr && *known_value != value) {
        *next_value = with_unknown_fields(*next_value, *known_value, value);
      }
    }
  } else if (next.is_array() && known.get_array().size() == stored.get_array().size()) {
    const json::array& known_items = known.get_array();
    for (json::value& item : next.get_array()) {
      const auto* const same = std::find(known_items.begin(), known_items.end(), item);
      if (same != known_items.end()) item = stored.get_array()[same - known_items.begin()];
    }
  }
  return next;
}

namespace json_detail {

void wrong_type(const std::string& where, std::string_view expected) {
  throw FieldError(where, fmt::format("{} must be {}",
                                      where.empty() ? "the JSON value" : "field " + quote(where), expected));
}

void unknown_field(const std::string& where, const std::vector<std::string>& known) {
  throw FieldError(where,
                   fmt::format("unknown field {}; the fields here are: {}", quote(where), join(known, ", ")));
}

std::string member_path(const std::string& parent, std::string_view name) {
  constexpr size_t kMaxPathBytes = 200;
  std::string path = parent;
  if (!path.empty()) path += '.';
  // It is copied for each value beneath it, and a key can be megabytes long.
  path += name.substr(0, kMaxPathBytes - std::min(path.size(), kMaxPathBytes));
  return path;
}

std::string_view string_at(const json::value& value, const std::string& where) {
  if (!value.is_string()) wrong_type(where, "a string");
  return value.get_string();
}

const json::object& object_at(const json::value& value, const std::string& where) {
  if (!value.is_object()) wrong_type(where, "an object");
  return value.get_object();
}

}  // namespace json_detail
}  // namespace airlock
