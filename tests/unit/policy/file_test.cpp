#include "policy/file.h"

#include "base/json.h"
#include "policy/suggestion.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(PolicyFile, AMistakeIsReportedWithItsLine) {
  for (const auto& [text, expected] : std::map<std::string, std::string>{
           {"version = 1\nallow = [\n\"a.test\"\n\"b.test\"]", "f:4: malformed TOML"},
           {"version = 1\r\n\r\nallow = \"a.test\"", "f:3: field 'allow' must be an array"},
           {"version = 1\nallow = [\n'@cargo']", "f:3: there is no preset"},
           {"version = 1\nask = ['a.test',\n'tcp://*:1']", "f:3: the rule 'tcp://*:1' needs one exact host"},
           {"version = 1\n[[secrets]]\nname = 'A'\n[[secrets]]\nname = 'B'\nfor = []", "f:6: unknown field"},
           {"version = 1\n\nask_timeout_ms = 1.5", "f:3: field 'ask_timeout_ms' must be a whole number"},
           {"version = '1'", "f:1: 'version' must be a whole number"},
           {"\nversion = 2\nnew = true", "f:2: this Airlock knows only version 1"},
           {"{\"version\": 1,\n\"deny\": [\"a.test\",\n\"a b c\"]}", "f:3: bad rule"},
           {"{\"version\": 1,\n\"deny\": [],\n}", "f:3: malformed JSON"},
           {"{\"version\": 1}\n{}", "f:2: malformed JSON"},
           {"{\"version\": 1,\n", "f:2: malformed JSON"},
           {std::string("\xff\xfev\0", 4), "f:1: it is not UTF-8"}}) {
    EXPECT_THAT(error_of([&] { policy::read_policy("f", text); }), testing::StartsWith(expected)) << text;
  }
}

TEST(PolicyFile, WhatIsWrittenReadsBack) {
  const auto spec =
      policy::read_policy("f", R"({"version": 1, "allow": ["@PIP", "tls://a.test"], "ask_timeout_ms": 2000,
      "secrets": [{"name": "A", "env": "\"ü\u007f\\", "inject": "X: {}", "allow_other_credentials": true}, {"name": "B"}]})");
  EXPECT_EQ(encode(policy::read_policy("f", policy::write_policy(spec, {{"@pip", "a\nb"}}))), encode(spec));
}

TEST(Suggestion, AllowsAllThatWasSeen) {
  check_property([] {
    policy::Suggestion suggestion;
    std::vector<policy::Request> seen;
    for (int count = *rc::gen::inRange(1, 30); count > 0; --count) {
      seen.push_back(https(*rc::gen::element<std::string>("GET", "PUT"), "a.test",
                           "/" + text_from({"a", "b", "c/", "/", "*", "%2F", "%22", "%25"}, 4)));
      suggestion.add(seen.back(), false, {});
    }
    policy::Remarks remarks;
    const auto spec = policy::read_policy("f", policy::write_policy(suggestion.spec({}, remarks)));
    for (const auto& request : seen) RC_ASSERT(policy::any_matches(spec.own_rules().allow, request));
    RC_ASSERT(!policy::any_matches(spec.own_rules().allow, https("POST", "a.test", "/")));
  });
}

}  // namespace
}  // namespace airlock::test
