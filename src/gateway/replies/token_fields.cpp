#include "gateway/replies/token_fields.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/units.h"
#include "policy/credentials/masks.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMaxFieldName = 64;
constexpr size_t kMaxTokenBytes = 64 * kKiB;
constexpr size_t kMaxYamlLineBytes = 4 * kMiB;

// A reply's own fields are at its top, or inside one wrapper such as "data". Deeper ones are someone's
// content.
std::optional<TokenField> field_named(std::string_view spelling, size_t depth) {
  std::string name = to_lower(spelling);
  std::erase(name, '_');
  if (name == "secretaccesskey") return TokenField::aws_secret_key;
  if (name == "sessiontoken") return TokenField::aws_session_token;
  if (depth > 2) return std::nullopt;
  if (is_one_of(name, {"accesstoken", "idtoken", "tempclonetoken"})) return TokenField::credential;
  if (name == "refreshtoken") return TokenField::refresh_token;
  return name == "token" ? std::optional(TokenField::ambiguous) : std::nullopt;
}

std::string_view take_until(std::string_view& input, std::string_view delimiters) {
  return take_up_to(input, std::ranges::find_first_of(input, delimiters) - input.begin());
}

std::string from_json_string(const std::string& escaped) {
  try {
    return decode<std::string>('"' + escaped + '"');
  } catch (const Error&) {
    return escaped;
  }
}

std::string to_json_string(const std::string& text) {
  const std::string quoted = encode(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

void TokenFields::add_to_name(std::string_view bytes) {
  name_ += bytes.substr(0, kMaxFieldName - name_.size());
}

void TokenFields::add_to_value(std::string_view bytes, std::string& output) {
  (field_ ? value_ : output) += bytes;
  if (value_.size() <= kMaxTokenBytes) return;
  if (field_ != TokenField::ambiguous)
    fail(Code::bad_peer, "the field {} is too long for a token", quote(name_));
  output += std::exchange(value_, {});
  field_.reset();
}

std::string TokenFields::end_value() {
  std::string written = std::exchange(value_, {});
  const auto field = std::exchange(field_, std::nullopt);
  if (!field || written.empty()) return written;
  const bool in_json = state_ == State::json_value;
  const bool in_form = state_ == State::form_value;
  const auto other = replace_(*field, depth_ > (in_json ? 1 : 2),
                              in_json   ? from_json_string(written)
                              : in_form ? percent_decode(written).value_or(written)
                                        : std::string(trim(written)));
  if (!other) return written;
  has_replaced_ = true;
  if (length_ == Length::same) return policy::fit_placeholder(*other, written.size());
  return in_json ? to_json_string(*other) : in_form ? percent_encode(*other) : *other;
}

void TokenFields::scan_start(std::string_view& input, std::string& output) {
  // White space, or a byte-order mark.
  output += take_up_to(input, input.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
  if (!input.empty()) state_ = input.front() == '{' ? State::json : State::form_name;
}

// JSONP puts a call around the object. Any other script is left alone.
void TokenFields::scan_script(std::string_view& input, std::string& output) {
  const std::string_view text = take_until(input, "{");
  output += text;
  if (const size_t last = text.find_last_not_of(" \t\r\n"); last != std::string_view::npos)
    last_byte_ = text[last];
  if (!input.empty()) state_ = last_byte_ == '(' ? State::json : State::other;
}

void TokenFields::scan_json(std::string_view& input, std::string& output) {
  const char byte = take_up_to(input, 1).front();
  output += byte;
  if (byte == '{') ++depth_;
  if (byte == '}' && depth_ > 0) --depth_;
  if (byte == '[') ++open_arrays_;
  if (byte == ']' && open_arrays_ > 0) --open_arrays_;
  if (byte == '"') {
    state_ = after_colon_ ? State::json_value : State::json_key;
    if (after_colon_ && open_arrays_ == 0)
      field_ = field_named(contains(name_, "\\") ? from_json_string(name_) : name_, depth_);
    if (!after_colon_) name_.clear();
  }
  if (byte > ' ' && byte != ':' && byte != '"') name_.clear();
  if (byte > ' ') after_colon_ = byte == ':';
}

void TokenFields::scan_json_string(std::string_view& input, std::string& output) {
  size_t length = 0;
  for (; length < input.size() && (after_backslash_ || input[length] != '"'); ++length)
    after_backslash_ = !after_backslash_ && input[length] == '\\';
  const std::string_view text = take_up_to(input, length);
  if (state_ == State::json_key) add_to_name(text);
  add_to_value(text, output);
  if (input.empty()) return;
  output += end_value();
  output += take_up_to(input, 1);
  state_ = State::json;
}

void TokenFields::scan_form_name(std::string_view& input, std::string& output) {
  const std::string_view text = take_until(input, "=&");
  output += text;
  add_to_name(text);
  if (name_.size() == kMaxFieldName || !is_word(name_, "-_.%[]")) {
    state_ = State::other;
  } else if (!input.empty()) {
    if (input.front() == '=') {
      field_ = field_named(name_, 1);
      state_ = State::form_value;
    } else {
      name_.clear();
    }
    output += take_up_to(input, 1);
  }
}

void TokenFields::scan_xml_tag(std::string_view& input, std::string& output) {
  const std::string_view text = take_until(input, ">");
  output += text;
  add_to_name(text);
  if (!text.empty()) last_byte_ = text.back();
  if (input.empty()) return;
  output += take_up_to(input, 1);
  if (name_.starts_with('/') && depth_ > 0) --depth_;
  if (!name_.empty() && is_letter(name_.front()) && last_byte_ != '/')
    field_ = field_named(cut(name_, ' ').before, ++depth_);
  state_ = State::xml_text;
}

void TokenFields::scan_plain_value(std::string_view& input, std::string& output) {
  const bool in_form = state_ == State::form_value;
  add_to_value(take_until(input, in_form ? "&\r\n" : "<"), output);
  if (input.empty()) return;
  output += end_value();
  state_ = !in_form ? State::xml_tag : input.front() == '&' ? State::form_name : State::other;
  output += take_up_to(input, 1);
  name_.clear();
}

std::string TokenFields::end_yaml_line() {
  const std::string line = std::exchange(value_, {});
  std::string output;
  size_t copied = 0;
  for (const auto& [key, depth, text] : yaml_.in_line(line)) {
    const auto field = field_named(key, depth);
    if (!field || (field == TokenField::ambiguous && text.size() > kMaxTokenBytes)) continue;
    if (text.size() > kMaxTokenBytes)
      fail(Code::bad_peer, "the field {} is too long for a token", quote(key));
    const auto other = replace_(*field, depth > 1, std::string(text));
    if (!other) continue;
    has_replaced_ = true;
    const size_t start = text.data() - line.data();
    output.append(line, copied, start - copied);
    output += length_ == Length::same ? policy::fit_placeholder(*other, text.size()) : *other;
    copied = start + text.size();
  }
  return output.append(line, copied);
}

void TokenFields::scan_yaml(std::string_view& input, std::string& output) {
  value_ += take_until(input, "\n");
  if (value_.size() > kMaxYamlLineBytes)
    fail(Code::bad_peer, "a line of the YAML reply is over 4 MiB long, so it cannot be checked for tokens");
  if (!input.empty()) output.append(end_yaml_line()).append(take_up_to(input, 1));
}

std::string TokenFields::feed(std::string_view bytes) {
  std::string output;
  output.reserve(bytes.size());
  while (!bytes.empty()) {
    switch (state_) {
      case State::start:
        scan_start(bytes, output);
        break;
      case State::script:
        scan_script(bytes, output);
        break;
      case State::json:
        scan_json(bytes, output);
        break;
      case State::json_key:
      case State::json_value:
        scan_json_string(bytes, output);
        break;
      case State::form_name:
        scan_form_name(bytes, output);
        break;
      case State::xml_tag:
        scan_xml_tag(bytes, output);
        break;
      case State::form_value:
      case State::xml_text:
        scan_plain_value(bytes, output);
        break;
      case State::yaml:
        scan_yaml(bytes, output);
        break;
      case State::other:
        output += std::exchange(bytes, {});
    }
  }
  return output;
}

std::string TokenFields::finish() { return state_ == State::yaml ? end_yaml_line() : end_value(); }

std::string TokenFields::rewrite_whole(std::string_view body) {
  const std::string start = feed(body);
  return start + finish();
}

}  // namespace airlock::gateway
