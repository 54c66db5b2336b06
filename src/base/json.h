// JSON to and from plain structs. A struct lists its members once, with BOOST_DESCRIBE_STRUCT; a member that
// the input leaves out keeps its default. A type with `parse` and `str` travels as a string, and a
// variant as an object whose one field has the `kName` of its alternative.
#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <variant>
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

  friend bool operator==(const IfPresent& one, const IfPresent& other) {
    return one.has_value() == other.has_value() && (!one || *one == *other);
  }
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
concept Variant = requires { std::variant_size<T>::value; };
template <class T>
using Members =
    boost::describe::describe_members<T, boost::describe::mod_public | boost::describe::mod_inherited>;

// A member or an enumerator that would be a keyword ends in '_', which its text does not.
constexpr std::string_view field_name(std::string_view member) {
  return member.substr(0, member.find_last_not_of('_') + 1);
}

// A struct is read and written through a list of its members with their types erased, so that the loops are
// compiled once, and not for each struct.
struct MemberToWrite {
  std::string_view name;
  const void* address;
  void (*write)(json::object& fields, std::string_view name, const void* address);
};
struct MemberToRead {
  std::string_view name;
  void* address;
  void (*read)(void* address, const json::value& value, UnknownFields unknown, const std::string& where);
};
json::value write_members(std::initializer_list<MemberToWrite> members);
void read_members(std::initializer_list<MemberToRead> members, const json::value& value,
                  UnknownFields unknown, const std::string& where);

[[noreturn]] void wrong_type(const std::string& where, std::string_view expected);
[[noreturn]] void wrong_number(const std::string& where, int64_t least, uint64_t most);
std::string member_path(const std::string& parent, std::string_view name);
std::string item_path(const std::string& parent, size_t index);
std::string_view string_at(const json::value& value, const std::string& where);
const json::array& array_at(const json::value& value, const std::string& where);
const json::object& object_at(const json::value& value, const std::string& where);
size_t enumerator_at(const json::value& value, const std::string& where,
                     std::initializer_list<std::string_view> enumerators);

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
  return []<template <class...> class List, class... Member>(List<Member...>) {
    return std::vector<std::string>{std::string(json_detail::field_name(Member::name))...};
  }(json_detail::Members<T>());
}

template <class T>
json::value to_json(const T& value);

// Throws a FieldError.
template <class T>
T from_json(const json::value& value, UnknownFields unknown, const std::string& where = {});

namespace json_detail {

template <class T>
void write_member(json::object& fields, std::string_view name, const void* address) {
  const T& member = *static_cast<const T*>(address);
  if constexpr (!Omittable<T>) {
    fields[name] = to_json(member);
  } else if (member) {
    fields[name] = to_json(*member);
  }
}

template <class T>
void read_member(void* address, const json::value& value, UnknownFields unknown, const std::string& where) {
  *static_cast<T*>(address) = from_json<T>(value, unknown, where);
}

template <class T, template <class...> class List, class... Member>
json::value write_struct(const T& value, List<Member...> /*members*/) {
  return write_members({{Member::name, &(value.*Member::pointer),
                         write_member<std::remove_cvref_t<decltype(value.*Member::pointer)>>}...});
}

template <class T, template <class...> class List, class... Member>
T read_struct(const json::value& value, UnknownFields unknown, const std::string& where,
              List<Member...> /*members*/) {
  T result{};
  read_members({{Member::name, &(result.*Member::pointer),
                 read_member<std::remove_cvref_t<decltype(result.*Member::pointer)>>}...},
               value, unknown, where);
  return result;
}

template <class T, template <class...> class List, class... Enumerator>
T read_enum(const json::value& value, const std::string& where, List<Enumerator...> /*enumerators*/) {
  const T values[] = {Enumerator::value...};
  return values[enumerator_at(value, where, {Enumerator::name...})];
}

template <class... Choice>
std::variant<Choice...> read_variant(const json::value& value, UnknownFields unknown,
                                     const std::string& where,
                                     std::type_identity<std::variant<Choice...>> /*type*/) {
  const json::object& fields = object_at(value, where);
  std::variant<Choice...> result;
  const auto read_if_present = [&]<class Kind>(std::type_identity<Kind>) {
    const json::value* field = fields.if_contains(Kind::kName);
    if (field != nullptr) result = from_json<Kind>(*field, unknown, member_path(where, Kind::kName));
    return field != nullptr;
  };
  if (!(read_if_present(std::type_identity<Choice>{}) || ...)) wrong_type(where, "of a known kind");
  return result;
}

}  // namespace json_detail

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
  } else if constexpr (Optional<T> || Omittable<T>) {
    return value ? to_json(*value) : json::value();
  } else if constexpr (Variant<T>) {
    return std::visit([](const auto& chosen) { return json::object{{chosen.kName, to_json(chosen)}}; },
                      value);
  } else if constexpr (List<T>) {
    json::array items;
    for (const auto& item : value) items.push_back(to_json(item));
    return items;
  } else if constexpr (Map<T>) {
    json::object fields;
    for (const auto& [key, item] : value) fields[key] = to_json(item);
    return fields;
  } else {
    return write_struct(value, Members<T>());
  }
}

template <class T>
T from_json(const json::value& value, UnknownFields unknown, const std::string& where) {
  using namespace json_detail;
  if constexpr (std::same_as<T, json::value>) {
    return value;
  } else if constexpr (std::same_as<T, bool>) {
    if (!value.is_bool()) wrong_type(where, "true or false");
    return value.get_bool();
  } else if constexpr (std::is_integral_v<T>) {
    boost::system::error_code error;
    const auto number = value.to_number<T>(error);
    if (error) wrong_number(where, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    return number;
  } else if constexpr (std::is_enum_v<T>) {
    return read_enum<T>(value, where, boost::describe::describe_enumerators<T>());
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
  } else if constexpr (Variant<T>) {
    return read_variant(value, unknown, where, std::type_identity<T>());
  } else if constexpr (List<T>) {
    T items;
    for (const auto& item : array_at(value, where))
      items.push_back(from_json<typename T::value_type>(item, unknown, item_path(where, items.size())));
    return items;
  } else if constexpr (Map<T>) {
    T items;
    for (const auto& field : object_at(value, where)) {
      items[field.key()] =
          from_json<typename T::mapped_type>(field.value(), unknown, member_path(where, field.key()));
    }
    return items;
  } else {
    return read_struct<T>(value, unknown, where, Members<T>());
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
