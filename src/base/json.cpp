#include "base/json.h"

#include <algorithm>
#include <array>

#include <boost/json/serialize.hpp>
#include <boost/json/stream_parser.hpp>

#include "base/json_writer.h"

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

void append_json_string(std::string& text, std::string_view value) {
  const auto is_special = [](unsigned char byte) { return byte < ' ' || byte == '"' || byte == '\\'; };
  if (std::ranges::any_of(value, is_special)) {
    text += json::serialize(json::string_view(value));
  } else {
    text.append(1, '"').append(value).push_back('"');
  }
}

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

void wrong_number(const std::string& where, int64_t least, uint64_t most) {
  wrong_type(where, fmt::format("a whole number from {} to {}", least, most));
}

json::value write_members(std::initializer_list<MemberToWrite> members) {
  json::object fields(members.size());
  for (const auto& member : members) member.write(fields, field_name(member.name), member.address);
  return fields;
}

void read_members(std::initializer_list<MemberToRead> members, const json::value& value,
                  UnknownFields unknown, const std::string& where) {
  const auto name_of_member = [](const MemberToRead& one) { return field_name(one.name); };
  const auto* member = members.begin();
  for (const auto& field : object_at(value, where)) {
    const std::string path = member_path(where, field.key());
    // Our own programs write the fields in the order of the members.
    member = std::ranges::find(member, members.end(), std::string_view(field.key()), name_of_member);
    if (member == members.end())
      member = std::ranges::find(members, std::string_view(field.key()), name_of_member);
    if (member != members.end()) {
      member->read(member->address, field.value(), unknown, path);
    } else if (unknown == UnknownFields::refuse) {
      std::vector<std::string> known;
      for (const auto& one : members) known.emplace_back(field_name(one.name));
      throw FieldError(
          path, fmt::format("unknown field {}; the fields here are: {}", quote(path), join(known, ", ")));
    }
  }
}

size_t enumerator_at(const json::value& value, const std::string& where,
                     std::initializer_list<std::string_view> enumerators) {
  const auto* const found = std::ranges::find(enumerators, string_at(value, where), field_name);
  if (found != enumerators.end()) return found - enumerators.begin();
  std::vector<std::string> names;
  for (const auto enumerator : enumerators) names.emplace_back(field_name(enumerator));
  wrong_type(where, "one of " + join(names, ", "));
}

std::string item_path(const std::string& parent, size_t index) {
  return fmt::format("{}[{}]", parent, index);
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

const json::array& array_at(const json::value& value, const std::string& where) {
  if (!value.is_array()) wrong_type(where, "an array");
  // An item can take a hundred times the room of its text.
  if (value.get_array().size() > kMaxJsonValues)
    wrong_type(where, fmt::format("an array of at most {} items", kMaxJsonValues));
  return value.get_array();
}

const json::object& object_at(const json::value& value, const std::string& where) {
  if (!value.is_object()) wrong_type(where, "an object");
  return value.get_object();
}

}  // namespace json_detail
}  // namespace airlock
