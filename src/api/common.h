// The types that requests and replies of the REST API share.
//
// scripts/generate_openapi.py makes openapi.json of the headers in this folder, so write their comments for
// the API's users. A comment may end in a JSON object of further schema keywords.
#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "policy/spec.h"

namespace airlock::api {

using Strings = std::vector<std::string>;

// The header with which the operator chooses a project.
inline constexpr std::string_view kProjectHeader = "Airlock-Project";
inline constexpr std::string_view kIdempotencyHeader = "Idempotency-Key";
// With the value "true", a call for a sandbox that is not running is refused, and so does not wake it.
inline constexpr std::string_view kOnlyIfRunningHeader = "Airlock-Only-If-Running";

struct Time {
  static Time parse(std::string_view text) { return {parse_time(text)}; }
  static std::optional<Time> of(std::optional<int64_t> ms) {
    return ms ? std::optional(Time{*ms}) : std::nullopt;
  }
  std::string str() const { return format_time(ms); }

  int64_t ms = 0;
};

// An enumerator or a rule in a reply. It is kept as text, since a newer daemon may send one that the client
// cannot parse.
template <class Value>
class Name {
 public:
  Name() = default;
  Name(const Value& value) : text_(to_json(value).as_string()) {}  // NOLINT(google-explicit-constructor)
  static Name parse(std::string_view text) {
    Name name;
    name.text_ = text;
    return name;
  }
  const std::string& str() const { return text_; }
  bool operator==(const Name&) const = default;

 private:
  std::string text_;
};

using RuleNames = std::vector<Name<policy::Rule>>;
inline RuleNames names_of(const policy::Rules& rules) { return {rules.begin(), rules.end()}; }

template <class Item>
struct List {
  std::vector<Item> items;
  // Pass this as `after` for the next page. Null on the last page.
  std::optional<std::string> next;
  BOOST_DESCRIBE_CLASS(List, (), (items, next), (), ())
};

// {"name": "Error"}
struct ErrorBody {
  Name<Code> code;      // A code never changes its meaning. Later versions may add more.
  std::string message;  // Names the cause, and says what to do.
  // If there was no room for the request: when to try again. The header `Retry-After` says the same.
  IfPresent<int64_t> retry_after_ms;
};
BOOST_DESCRIBE_STRUCT(ErrorBody, (), (code, message, retry_after_ms))

// The last line of any stream that fails.
struct ErrorEvent : ErrorBody {
  std::string type = "error";
};
BOOST_DESCRIBE_STRUCT(ErrorEvent, (ErrorBody), (type))

// Filters by label: each is `KEY` or `KEY=VALUE`, and all must match.
using LabelFilters = Strings;

// `hardware` with KVM. `jail` with an emulated CPU, where the jail around the VMM is the security boundary.
BOOST_DEFINE_FIXED_ENUM_CLASS(Isolation, uint8_t, hardware, jail)

}  // namespace airlock::api
