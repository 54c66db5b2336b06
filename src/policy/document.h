// A TOML or JSON file as one JSON value, with the line that each part of it is on.
#pragma once

#include "base/json.h"

namespace airlock::policy {

class Document {
 public:
  // It is JSON if it starts with '{'. `name` is for messages. Throws invalid_request.
  Document(std::string name, std::string_view text);

  const json::value& value() const { return value_; }
  // Refuses an unknown field or a wrong type, with its line.
  template <class T>
  T as() const {
    try {
      return from_json<T>(value_, UnknownFields::refuse);
    } catch (const FieldError& error) {
      refuse(error.where, error.what());
    }
  }
  // Throws invalid_request, as "NAME:LINE: MESSAGE". `where` is as in a FieldError.
  [[noreturn]] void refuse(const std::string& where, std::string_view message) const;

 private:
  [[noreturn]] void refuse_line(size_t line, std::string_view message) const;
  void read_toml(std::string_view text);
  void read_json(std::string_view text);

  std::string name_;
  json::value value_;
  std::map<std::string, size_t> lines_;
};

}  // namespace airlock::policy
