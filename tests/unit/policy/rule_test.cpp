#include <map>

#include "base/text.h"
#include "support.h"

namespace airlock::test {
namespace {

using policy::Rule;

TEST(Rule, IsReadAsPeopleTypeIt) {
  for (const auto& [typed, canonical] :
       std::map<std::string, std::string>{{" API.GitHub.com\r\n", "api.github.com"},
                                          {"https://api.github.com/", "api.github.com:443"},
                                          {"head, get  *.a.test:81/x/*/**", "GET,HEAD *.a.test:81/x/*/**"},
                                          {"a.test/**", "a.test"},
                                          {"WSS://A.test/chat", "a.test:443/chat"},
                                          {"TCP://db.test:5432/", "tcp://db.test:5432"},
                                          {"tls://*.a.test", "tls://*.a.test:443"},
                                          {"get *", "GET *"},
                                          {"a.test:*/.", "a.test:*/."},
                                          {"192.0.2.0/24", "192.0.2.0/24"},
                                          {"tcp://192.0.2.0/24:22", "192.0.2.0/24:22"},
                                          {"http://192.0.2.1:81/", "192.0.2.1/32:81"},
                                          {"2001:db8::/32:*", "2001:db8::/32:*"}}) {
    EXPECT_EQ(Rule::parse(typed).str(), canonical);
  }
}

TEST(Rule, AMistakeIsAnError) {
  for (const char* text : {"",
                           "**",
                           "*.",
                           "a.*.test",
                           "a.test:0",
                           "a.test:65536",
                           "a.test:",
                           "a.test/**/x",
                           "a.test/x*",
                           "a.test/x?y",
                           "a.test b.test",
                           "a.test,b.test",
                           "ftp://a.test",
                           "10.0.0.0/33",
                           "GET, a.test",
                           "tcp://a.test",
                           "GET tls://a.test",
                           "tcp://a.test:1/x",
                           "GET 10.0.0.0/8",
                           "http://10.0.0.1/8",
                           "1.2.3"}) {
    EXPECT_THAT(error_of([&] { Rule::parse(text); }), HasSubstr("bad rule")) << text;
  }
}

TEST(Rule, IsRefusedIfItsStoredFormWouldBeTooLong) {
  const std::string path = "/" + std::string(6000, '!');
  EXPECT_THAT(error_of([&] { Rule::parse("a.test" + path); }), HasSubstr("too long"));
  EXPECT_FALSE(Rule::for_only(https("GET", "a.test", path)));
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
                     *rc::gen::element<std::string>("a.test", "a.test", "*.test", "*.a.test", "*") +
                     *rc::gen::element<std::string>("", "", ":443", ":81", ":*") +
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

TEST(Rule, RestrictsAllThatItGrantsAndEveryOtherSpelling) {
  int exercised = 0;
  check_property([&] {
    const Rule rule = any_rule();
    const std::string path = text_from({"/a", "/b", "/a%2Fa"}, 3);
    const auto request = https("GET", "a.test", path.empty() ? "/" : path);
    if (!rule.matches(request)) return;
    ++exercised;
    std::string other = request.path.str();
    replace_all(other, "/", *rc::gen::element<std::string>("/", "//", ";x/", "/%20"));
    replace_all(other, "a", *rc::gen::element<std::string>("a", "A", "%61", "%2541"));
    const auto respelled = https(*rc::gen::element<std::string>("GET", "HEAD"), "A.test.", "/" + other);
    RC_ASSERT(rule.restricts(request.destination(), &request));
    RC_ASSERT(rule.restricts(respelled.destination(), &respelled));
  });
  EXPECT_GT(exercised, 30);
}

TEST(Rule, ANameMatchesOnlyByWholeLabels) {
  check_property([] {
    const auto any_name = [] { return text_from({"a", "b", "a.", "-", "A."}, 3) + "a.test"; };
    const std::string parent = any_name();
    const std::string name = any_name();
    const bool below = to_lower(name).ends_with("." + to_lower(parent));
    RC_ASSERT(Rule::parse("*." + parent).matches(https("GET", name + ".", "/")) == below);
    RC_ASSERT(Rule::parse(parent).matches(https("GET", name, "/")) == equal_ignoring_case(name, parent));
  });
}

TEST(Rule, ForOneRequestMatchesThatAndNoOther) {
  check_property([] {
    const auto any_request = [] {
      return https(*rc::gen::element<std::string>("GET", "PUT"), "a.test",
                   "/" + text_from({"a", "/", "%2F", "*", "'", "%20"}, 4));
    };
    const auto request = any_request();
    const auto other = any_request();
    const auto rule = Rule::for_only(request);
    if (!rule) return;
    RC_ASSERT(Rule::parse(rule->str()) == *rule);
    RC_ASSERT(rule->matches(other) ==
              (other.method == request.method && other.path.segments() == request.path.segments()));
  });
}

}  // namespace
}  // namespace airlock::test
