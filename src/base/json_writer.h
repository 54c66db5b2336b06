// Writes a struct's JSON straight into a string, with no json::value between. The text is that of encode().
// It is for what is written with every request of a guest, since each struct that uses it gets code of its
// own.
#pragma once

#include <fmt/format.h>

#include "base/json.h"

namespace airlock {

void append_json_string(std::string& text, std::string_view value);

template <class T>
void append_json(std::string& text, const T& value) {
  if constexpr (std::is_enum_v<T>) {
    append_json_string(text, name_of(value));
  } else if constexpr (std::same_as<T, std::string>) {
    append_json_string(text, value);
  } else if constexpr (std::same_as<T, bool>) {
    text += value ? "true" : "false";
  } else if constexpr (std::is_integral_v<T>) {
    const fmt::format_int digits(value);
    text.append(digits.data(), digits.size());
  } else if constexpr (json_detail::List<T>) {
    text += '[';
    for (const auto& item : value) {
      if (&item != value.data()) text += ',';
      append_json(text, item);
    }
    text += ']';
  } else if constexpr (std::same_as<T, json::value>) {
    text += value.is_null() ? "null" : to_text(value);
  } else {
    text += encode(value);
  }
}

// `changed` leaves out the members that have their defaults, which from_json() makes the same value of.
enum class JsonFields : uint8_t { all, changed };

template <class T>
void append_json_object(std::string& text, const T& value, JsonFields fields) {
  static const T kDefaults{};
  text += '{';
  boost::mp11::mp_for_each<json_detail::Members<T>>([&](auto member) {
    const auto& field = value.*member.pointer;
    if ((fields == JsonFields::changed || json_detail::Omittable<std::remove_cvref_t<decltype(field)>>) &&
        field == kDefaults.*member.pointer)
      return;
    static constexpr std::string_view kName = json_detail::field_name(decltype(member)::name);
    text.append(text.back() == '{' ? "\"" : ",\"").append(kName).append("\":");
    append_json(text, field);
  });
  text += '}';
}

}  // namespace airlock
