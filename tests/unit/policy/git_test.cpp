#include "policy/approval_right.h"
#include "policy/policy.h"
#include "support.h"

namespace airlock::test {
namespace {

using policy::Decision;

policy::Request git_post(const std::string& target,
                         const std::string& type = "application/x-git-receive-pack-request") {
  return policy::Request::interpret(
      {.method = "POST", .target = target, .headers = {{"Host", "g.test"}, {"Content-Type", type}}},
      {true, 443, "g.test"});
}

// A ref that starts with ':' is deleted.
policy::Request push_of(std::initializer_list<std::string> refs,
                        const std::string& repository = "/acme/app.git") {
  policy::Request request = git_post(repository + "/git-receive-pack");
  for (const std::string& ref : refs)
    request.git.value().refs.push_back(
        {"refs/" + ref.substr(ref[0] == ':' ? 1 : 0), "1", ref[0] == ':' ? "0" : "2"});
  return request;
}

std::string packet_line(const std::string& text) { return fmt::format("{:04x}{}", text.size() + 4, text); }
std::string command_for(const std::string& ref) { return fmt::format("{:0>40} {:a>40} {}", "", "", ref); }

TEST(GitRules, AreWrittenBackAsTheyAreRead) {
  for (const char* text : {"GIT-FETCH g.test/acme/app", "GIT-FETCH,GIT-PUSH g.test/acme/*#agent/*",
                           "GIT-PUSH g.test#main", "GIT-DELETE g.test/acme/**#refs/tags/v*"})
    EXPECT_EQ(policy::Rule::parse(text).str(), text);
  EXPECT_EQ(policy::Rule::parse("git-push https://g.test/a.git#refs/heads/x").str(),
            "GIT-PUSH g.test:443/a.git#x");
  for (const auto& [text, complaint] : StringMap{{"GIT-FETCH g.test/a#main", "cannot be limited"},
                                                 {"GET,GIT-PUSH g.test/a", "only the methods"},
                                                 {"GIT-PULL g.test/a", "only the methods"},
                                                 {"GIT-PUSH g.test/a#*/*", "at most one"},
                                                 {"GIT-PUSH g.test/a#it's", "at most one"}})
    EXPECT_THAT(error_of([&] { policy::Rule::parse(text); }), HasSubstr(complaint));
}

TEST(GitRules, EachRefOfAPushNeedsARule) {
  const policy::Rulebook rulebook{
      {.allow = rules({"GIT-PUSH g.test/acme/app#agent/*", "GIT-PUSH g.test/acme/app#refs/tags/rc*",
                       "GIT-DELETE g.test/acme/app#agent/tmp"})}};
  for (const auto& push : {push_of({}), push_of({"heads/agent/a/b"}, "/acme/app"),
                           push_of({"heads/agent/x", "tags/rc1", ":heads/agent/tmp"})})
    EXPECT_EQ(rulebook.judge(push).decision, Decision::allow);
  policy::Request doubtful = push_of({"heads/agent/x"});
  doubtful.git.value().doubt = "it is signed";
  for (const auto& push : {push_of({"heads/main"}), push_of({":heads/agent/x"}), push_of({"tags/agent/x"}),
                           push_of({"heads/Agent/x"}), push_of({"heads/agent/x", "heads/main"}),
                           push_of({"heads/agent/x"}, "/acme/app2"), doubtful,
                           git_post("/acme/app/git-receive-pack?branch=main"),
                           git_post("/acme/app/git-receive-pack", "application/json"),
                           https("GET", "g.test", "/acme/app/info/refs?service=git-upload-pack"),
                           https("GET", "g.test", "/acme/app")})
    EXPECT_TRUE(rulebook.judge(push).is_denied()) << push.target();
}

TEST(GitRules, ADenialHoldsForEverySpellingAndForTunnels) {
  const policy::Rulebook rulebook{{.allow = rules({"g.test", "tcp://g.test:22", "tls://g.test"}),
                                   .deny = rules({"GIT-PUSH g.test/acme/app#main"})}};
  EXPECT_FALSE(rulebook.judge(push_of({"heads/other"})).is_denied());
  EXPECT_TRUE(rulebook.judge(push_of({":heads/main"})).is_denied());
  for (const char* repository :
       {"/ACME/App.git", "/acme/app/.git", "/acme//app", "/acme%2Fapp", "/acme/app.git.git"})
    EXPECT_TRUE(rulebook.judge(push_of({"heads/x", "heads/MAIN"}, repository)).is_denied()) << repository;
  const auto host = policy::HostName::parse("g.test");
  EXPECT_TRUE(rulebook.judge({.protocol = policy::Protocol::tcp, .host = host, .port = 22}).is_denied());
  EXPECT_FALSE(rulebook.passes_through(host, 443));
}

TEST(GitRules, APersonIsAskedOnceForAPush) {
  const policy::Rulebook rulebook{
      {.allow = rules({"GIT-FETCH g.test/acme/app"}), .ask = rules({"GIT-PUSH g.test/acme/app"})}};
  const auto listing = https("GET", "g.test", "/acme/app/info/refs?service=git-receive-pack");
  EXPECT_EQ(rulebook.judge(listing).decision, Decision::allow);
  EXPECT_EQ(rulebook.judge(push_of({"heads/x"})).decision, Decision::ask);
  EXPECT_EQ((policy::Rulebook{{.ask = rulebook.policy.ask}}.judge(listing).decision), Decision::ask);
}

TEST(GitRules, ABindingCannotWidenASecret) {
  const auto is_within = [](const std::string& narrow, std::initializer_list<std::string> wide) {
    return policy::any_covers(rules(wide), policy::Rule::parse(narrow));
  };
  EXPECT_TRUE(is_within("GIT-PUSH g.test/acme/app#agent/*", {"g.test"}));
  EXPECT_TRUE(is_within("GIT-PUSH g.test/acme/app", {"g.test/acme/app/**", "g.test/acme/app.git/**"}));
  EXPECT_TRUE(
      is_within("GIT-PUSH g.test/acme/app.git#agent/x*", {"GIT-FETCH,GIT-PUSH g.test/acme/app#agent/*"}));
  EXPECT_FALSE(is_within("GIT-PUSH g.test/acme/app", {"g.test/acme/app/**"}));
  EXPECT_FALSE(is_within("GIT-FETCH g.test/acme/app", {"GET g.test"}));
  EXPECT_FALSE(is_within("GIT-PUSH g.test/acme/app", {"GIT-PUSH g.test/acme/app#*"}));
  EXPECT_FALSE(is_within("GIT-DELETE g.test/acme/app", {"GIT-PUSH g.test"}));
  EXPECT_FALSE(is_within("POST g.test/acme/app/git-receive-pack", {"GIT-PUSH g.test"}));
}

TEST(PushReader, FindsTheSameRefsHoweverTheBodyIsCut) {
  const std::string body = packet_line(fmt::format("shallow {:b>40}\n", "")) +
                           packet_line(command_for("refs/heads/a") + '\0' + " report-status side-band-64k") +
                           packet_line(command_for("refs/tags/b\n")) + "0000PACK";
  for (size_t size = 1; size <= body.size(); ++size) {
    policy::PushReader reader;
    std::string rest;
    for (std::string_view input = body; !input.empty();) {
      std::string_view piece = take_up_to(input, size);
      reader.feed(piece);
      rest += piece;
    }
    ASSERT_EQ(reader.refs().size(), 2U);
    EXPECT_EQ(std::tuple(reader.refs()[1].ref, rest, reader.expects_report()),
              std::tuple("refs/tags/b", "PACK", true));
  }
}

TEST(PushReader, RefusesWhatGitMightReadOtherwise) {
  for (const std::string& body :
       {packet_line(command_for("HEAD")), packet_line(command_for("refs/heads/agent/../main")),
        packet_line(command_for("refs/heads/agent/x\nrefs/heads/main")), packet_line("push-cert"),
        packet_line(command_for("refs/heads/a b")), std::string("0001"), std::string("+010abcdefghijkl")}) {
    std::string_view input = body;
    EXPECT_THROW(policy::PushReader().feed(input), Error) << body;
  }
}

}  // namespace
}  // namespace airlock::test
