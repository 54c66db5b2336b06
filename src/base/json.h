// JSON to and from plain structs. A struct lists its members once, with BOOST_DESCRIBE_STRUCT; a member that
// the input leaves out keeps its default. A type with `parse` and `str` travels as a string.
#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <boost/describe.hpp>
#include <boost/json/value.hpp>
#include <boost/mp11.hpp>

#include "base/error.h"
#include "base/text.h"

namespace airlock {

namespace json = boost::json;
using StringMap = std::map<std::string, std::string>;

inline constexpr size_t kMaxJsonValues = 100'000;

// Strings may hold any bytes, since arguments and file names do. Throws invalid_request.
json::value parse_json(std::string_view text);
std::string to_text(const json::value& value);

// `next`, with the fields of `stored` that were dropped when that was read as `known`. An item of an array
// keeps its own only if it is otherwise unchanged.
json::value with_unknown_fields(json::value next, const json::value& known, const json::value& stored);

// Users' input refuses unknown fields. Our programs ignore them, so that old and new versions can talk.
enum class UnknownFields : uint8_t { refuse, ignore };

// A mistake in one field, for callers that can turn its place, such as "a.b[2]", into a line.
class FieldError : public Error {
 public:
  FieldError(std::string field, const std::string& message)
      : Error(Code::invalid_request, message), where(std::move(field)) {}
  std::string where;
};

// A member that is left out of the JSON when it is empty, where a plain optional is null.
template <class T>
struct IfPresent : std::optional<T> {
  using std::optional<T>::optional;
};

namespace json_detail {

template <class T>
concept Omittable = std::same_as<T, IfPresent<typename T::value_type>>;
template <class T>
concept Textual = requires(const T& value) {
  { T::parse(std::string_view()) } -> std::same_as<T>;
  value.str();
};
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Map = std::same_as<T, std::map<std::string, typename T::mapped_type>>;

template <class T>
using Members =
    boost::describe::describe_members<T, boost::describe::mod_public | boost::describe::mod_inherited>;

// A member or an enumerator that would be a keyword ends in '_', which its text does not.
constexpr std::string_view field_name(std::string_view member) {
  return member.substr(0, member.find_last_not_of('_') + 1);
}

[[noreturn]] void wrong_type(const std::string& where, std::string_view expected);
[[noreturn]] void unknown_field(const std::string& where, const std::vector<std::string>& known);
std::string member_path(const std::string& parent, std::string_view name);
std::string_view string_at(const json::value& value, const std::string& where);
const json::object& object_at(const json::value& value, const std::string& where);

}  // namespace json_detail

template <class Enum>
std::string_view name_of(Enum value) {
  return json_detail::field_name(boost::describe::enum_to_string(value, "unknown"));
}

// Calls visit(name, member) for each member of a struct.
template <class T, class Visit>
void for_each_field(T& value, Visit visit) {
  boost::mp11::mp_for_each<json_detail::Members<T>>(
      [&](auto member) { visit(json_detail::field_name(member.name), value.*member.pointer); });
}

template <class T>
std::vector<std::string> field_names() {
  std::vector<std::string> names;
  boost::mp11::mp_for_each<json_detail::Members<T>>(
      [&](auto member) { names.emplace_back(json_detail::field_name(member.name)); });
  return names;
}

template <class T>
json::value to_json(const T& value) {
  using namespace json_detail;
  if constexpr (std::is_enum_v<T>) {
    return json::string(name_of(value));
  } else if constexpr (std::same_as<T, std::string>) {
    return json::string(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, json::value>) {
    return json::value(value);
  } else if constexpr (Textual<T>) {
    return json::string(value.str());
  } else if constexpr (Optional<T>) {
    return value ? to_json(*value) : json::value();
  } else if constexpr (List<T>) {
    json::array items;
    for (const auto& item : value) items.push_back(to_json(item));
    return items;
  } else {
    json::object fields;
    if constexpr (Map<T>) {
      for (const auto& [key, item] : value) fields[key] = to_json(item);
    } else {
      fields.reserve(boost::mp11::mp_size<Members<T>>::value);
      boost::mp11::mp_for_each<Members<T>>([&](auto member) {
        const auto& field = value.*member.pointer;
        if constexpr (!Omittable<std::remove_cvref_t<decltype(field)>>) {
          fields[field_name(member.name)] = to_json(field);
        } else if (field) {
          fields[field_name(member.name)] = to_json(*field);
        }
      });
    }
    return fields;
  }
}

// Only the members that differ from their defaults, which from_json() makes the same value of.
template <class T>
json::object changed_fields(const T& value) {
  static const T kDefaults{};
  json::object fields(16);
  boost::mp11::mp_for_each<json_detail::Members<T>>([&](auto member) {
    if (value.*member.pointer != kDefaults.*member.pointer)
      fields[json_detail::field_name(member.name)] = to_json(value.*member.pointer);
  });
  return fields;
}

// Throws a FieldError.
template <class T>
T from_json(const json::value& value, UnknownFields unknown, const std::string& where = {}) {
  using namespace json_detail;
  if constexpr (std::same_as<T, json::value>) {
    return value;
  } else if constexpr (std::same_as<T, bool>) {
    if (!value.is_bool()) wrong_type(where, "true or false");
    return value.get_bool();
  } else if constexpr (std::is_integral_v<T>) {
    boost::system::error_code error;
    const auto number = value.to_number<T>(error);
    if (error) {
      wrong_type(where, fmt::format("a whole number from {} to {}", std::numeric_limits<T>::min(),
                                    std::numeric_limits<T>::max()));
    }
    return number;
  } else if constexpr (std::is_enum_v<T>) {
    std::vector<std::string> names;
    std::optional<T> found;
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<T>>([&](auto enumerator) {
      if (string_at(value, where) == names.emplace_back(field_name(enumerator.name)))
        found = enumerator.value;
    });
    if (!found) wrong_type(where, "one of " + join(names, ", "));
    return *found;
  } else if constexpr (std::same_as<T, std::string>) {
    return std::string(string_at(value, where));
  } else if constexpr (Textual<T>) {
    try {
      return T::parse(string_at(value, where));
    } catch (const Error& error) {
      throw FieldError(where, error.what());
    }
  } else if constexpr (Omittable<T>) {
    return T(std::in_place, from_json<typename T::value_type>(value, unknown, where));
  } else if constexpr (Optional<T>) {
    if (value.is_null()) return std::nullopt;
    return from_json<typename T::value_type>(value, unknown, where);
  } else if constexpr (List<T>) {
    if (!value.is_array()) wrong_type(where, "an array");
    // An item can take a hundred times the room of its text.
    if (value.get_array().size() > kMaxJsonValues)
      wrong_type(where, fmt::format("an array of at most {} items", kMaxJsonValues));
    T items;
    for (const auto& item : value.get_array()) {
      items.push_back(
          from_json<typename T::value_type>(item, unknown, fmt::format("{}[{}]", where, items.size())));
    }
    return items;
  } else if constexpr (Map<T>) {
    T items;
    for (const auto& field : object_at(value, where)) {
      items[field.key()] =
          from_json<typename T::mapped_type>(field.value(), unknown, member_path(where, field.key()));
    }
    return items;
  } else {
    T result{};
    for (const auto& field : object_at(value, where)) {
      const std::string path = member_path(where, field.key());
      bool known = false;
      boost::mp11::mp_for_each<Members<T>>([&](auto member) {
        if (field.key() != field_name(member.name)) return;
        auto& target = result.*member.pointer;
        target = from_json<std::remove_reference_t<decltype(target)>>(field.value(), unknown, path);
        known = true;
      });
      if (!known && unknown == UnknownFields::refuse) unknown_field(path, field_names<T>());
    }
    return result;
  }
}

template <class T>
std::string encode(const T& value) {
  return to_text(to_json(value));
}

template <class T>
T decode(std::string_view text, UnknownFields unknown = UnknownFields::ignore) {
  return from_json<T>(parse_json(text), unknown);
}

}  // namespace airlock
