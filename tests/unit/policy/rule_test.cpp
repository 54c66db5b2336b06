#include <map>

#include "policy/policy.h"
#include "support.h"

namespace airlock::test {
namespace {

using policy::Rule;

TEST(Rule, IsReadAsPeopleTypeIt) {
  for (const auto& [typed, canonical] :
       std::map<std::string, std::string>{{" API.GitHub.com\r\n", "api.github.com"},
                                          {"https://api.github.com/", "api.github.com:443"},
                                          {"head, get  *.a.test:81/x/*/**", "GET,HEAD *.a.test:81/x/*/**"},
                                          {"a.test/**", "a.test"}}) {
    EXPECT_EQ(Rule::parse(typed).str(), canonical);
  }
}

TEST(Rule, AMistakeIsAnError) {
  for (const char* text :
       {"", "*", "*.", "a.*.test", "a.test:0", "a.test:65536", "a.test:", "a.test/**/x", "a.test/x*",
        "a.test/x?y", "a.test b.test", "a.test,b.test", "ftp://a.test", "10.0.0.0/8", "GET, a.test"}) {
    EXPECT_THAT(error_of([&] { Rule::parse(text); }), HasSubstr("bad rule")) << text;
  }
}

TEST(Rule, WildcardsRespectLabelsAndPorts) {
  const Rule rule = Rule::parse("*.example.com");
  EXPECT_TRUE(rule.matches(https("GET", "a.b.example.com", "/")));
  EXPECT_FALSE(rule.matches(https("GET", "example.com", "/")));
  EXPECT_FALSE(rule.matches(https("GET", "badexample.com", "/")));
  EXPECT_FALSE(rule.matches(https("GET", "a.example.com", "/", 22)));
}

TEST(Rule, APathMustMatchInBothReadings) {
  const auto matches = [](const char* rule, const char* path) {
    return Rule::parse(rule).matches(https("GET", "a.test", path));
  };
  EXPECT_TRUE(matches("a.test/repos/acme/**", "/repos/acme"));
  EXPECT_TRUE(matches("a.test/repos/acme/**", "/repos/%61cme/x%2Fy?z"));
  EXPECT_FALSE(matches("a.test/repos/acme/**", "/repos/acme-evil"));
  EXPECT_FALSE(matches("a.test/repos/acme/**", "/repos/acme%2Fx"));
  EXPECT_TRUE(matches("a.test/*/tags", "/x/tags/"));
  EXPECT_FALSE(matches("a.test/*/tags", "/x%2Fy/tags"));
  EXPECT_FALSE(matches("a.test/*/tags", "//tags"));
  EXPECT_FALSE(matches("a.test/g%2Fp/*", "/g%2Fp/1%2Fnotes"));
  EXPECT_TRUE(matches("a.test/projects/g%2Fp/**", "/projects/g%2fp/issues"));
}

Rule any_rule() {
  return Rule::parse(*rc::gen::element<std::string>("", "", "GET ", "GET,PUT ") +
                     *rc::gen::element<std::string>("a.test", "a.test", "*.test", "*.a.test") +
                     *rc::gen::element<std::string>("", "", ":443", ":81") +
                     text_from({"/a", "/*", "/a%2Fa"}, 2) + text_from({"/**"}, 1));
}

TEST(Rule, ANarrowerRuleNeverMatchesMore) {
  int exercised = 0;
  check_property([&] {
    const Rule wide = any_rule();
    const Rule narrow = any_rule();
    RC_ASSERT(Rule::parse(wide.str()) == wide);
    if (!wide.covers(narrow)) return;
    for (const char* path : {"/", "/a", "/b", "/a/a", "/a/b", "/a%2Fa", "/a%2Fa/a", "/a/a%2Fa", "/a/a/a"}) {
      for (const auto& request : {https("GET", "a.test", path), https("PUT", "b.a.test", path, 81),
                                  https("POST", "a.test", path, 80)}) {
        exercised += narrow.matches(request) ? 1 : 0;
        RC_ASSERT(!narrow.matches(request) || wide.matches(request));
      }
    }
  });
  EXPECT_GT(exercised, 50);
}

TEST(Policy, AnEmptyOneAllowsNothingAndNamesTheRuleToAdd) {
  EXPECT_THAT(policy::Policy().judge(https("GET", "a.test", "/", 81)).reason,
              testing::EndsWith("--allow a.test:81"));
  const policy::Policy narrow{{Rule::parse("GET a.test")}};
  EXPECT_THAT(narrow.judge(https("PUT", "a.test", "/x';id'")).reason,
              testing::EndsWith("--allow 'PUT a.test/x%27;id%27'"));
}

}  // namespace
}  // namespace airlock::test
