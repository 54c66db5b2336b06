// Finds the fields that may hold tokens in a JSON, XML, YAML or form body, however the body is cut into
// pieces, and has their values replaced. Every other byte stays as it is, so this is a scanner and not a
// parser.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/replies/yaml_scalars.h"

namespace airlock::gateway {

enum class TokenField : uint8_t {
  credential,  // Such as access_token.
  aws_secret_key,
  aws_session_token,
  refresh_token,  // Clients send it back in a body.
  ambiguous,      // Named just "token", which APIs also call their cursors.
};

class TokenFields {
 public:
  enum class Syntax : uint8_t { json_or_form, script, xml, yaml };
  // With `same`, a replacement is cut short or padded, for a reply whose length has been announced.
  enum class Length : uint8_t { any, same };
  // Gets a field's decoded value, and returns another or nothing. A field is nested unless it is at the top
  // of the body.
  using Replace =
      std::function<std::optional<std::string>(TokenField field, bool is_nested, const std::string& value)>;

  TokenFields(Syntax syntax, Length length, Replace replace)
      : state_(syntax == Syntax::xml      ? State::xml_text
               : syntax == Syntax::yaml   ? State::yaml
               : syntax == Syntax::script ? State::script
                                          : State::start),
        length_(length),
        replace_(std::move(replace)) {}

  // Holds back only a token's value, or a line of YAML, that has not ended yet. Throws bad_peer if a value is
  // too long for a token.
  std::string feed(std::string_view bytes);
  std::string finish();
  std::string rewrite_whole(std::string_view body);

  bool has_replaced() const { return has_replaced_; }

 private:
  enum class State : uint8_t {
    start,
    script,
    json,
    json_key,
    json_value,
    form_name,
    form_value,
    xml_text,
    xml_tag,
    yaml,
    other
  };

  // Each takes at least one byte off `input`, or changes the state.
  void scan_start(std::string_view& input, std::string& output);
  void scan_script(std::string_view& input, std::string& output);
  void scan_json(std::string_view& input, std::string& output);
  void scan_json_string(std::string_view& input, std::string& output);
  void scan_form_name(std::string_view& input, std::string& output);
  void scan_xml_tag(std::string_view& input, std::string& output);
  void scan_plain_value(std::string_view& input, std::string& output);
  void scan_yaml(std::string_view& input, std::string& output);

  void add_to_name(std::string_view bytes);
  void add_to_value(std::string_view bytes, std::string& output);
  std::string end_value();
  std::string end_yaml_line();

  State state_;
  Length length_;
  Replace replace_;
  std::string name_;
  std::optional<TokenField> field_;  // What the value that is being read is, if it is held back.
  std::string value_;
  YamlScalars yaml_;
  size_t depth_ = 0;
  size_t open_arrays_ = 0;
  char last_byte_ = 0;  // Of an XML tag, or of a script before its first object.
  bool after_colon_ = false;
  bool after_backslash_ = false;
  bool has_replaced_ = false;
};

}  // namespace airlock::gateway
