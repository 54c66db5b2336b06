#include "policy/policy.h"

#include <map>

#include "policy/approval_right.h"
#include "support.h"

namespace airlock::test {
namespace {

using policy::Decision;
using policy::HostName;
using policy::Protocol;
using policy::Rulebook;

Decision decide(const Rulebook& book, const std::string& method, const std::string& host,
                const std::string& path = "/") {
  return book.judge(https(method, host, path)).decision;
}

TEST(Policy, AnEmptyOneAllowsNothingAndNamesTheRuleToAdd) {
  EXPECT_THAT(Rulebook().judge(https("GET", "a.test", "/", 81)).reason,
              testing::EndsWith("--allow a.test:81"));
  const Rulebook narrow{{rules({"GET a.test"})}};
  EXPECT_THAT(narrow.judge(https("PUT", "a.test", "/x';id'")).reason,
              testing::EndsWith("--allow 'PUT a.test/x%27%3Bid%27'"));
}

TEST(Policy, ACeilingThatAsksYieldsOnlyToAnAnswer) {
  Rulebook book{.policy = {.allow = rules({"a.test"}), .approved = rules({"a.test"})},
                .ceilings = {{.allow = rules({"*"}), .ask = rules({"POST *"})}}};
  EXPECT_EQ(decide(book, "GET", "a.test"), Decision::allow);
  EXPECT_EQ(decide(book, "POST", "a.test"), Decision::ask);
  EXPECT_EQ(decide(book, "POST", "b.test"), Decision::deny);
  book.policy.answered = rules({"POST a.test/x"});
  EXPECT_EQ(decide(book, "POST", "a.test", "/x"), Decision::allow);
}

TEST(Policy, WhoCannotApproveCannotRelease) {
  const policy::Policy before{.allow = rules({"a.test"}), .ask = rules({"POST a.test"})};
  const auto changed = [](const policy::Policy& from, policy::Policy next) {
    policy::keep_requests_held(from, next);
    return next;
  };
  const policy::Policy emptied = changed(before, {});
  EXPECT_EQ(decide({emptied}, "POST", "a.test"), Decision::deny);
  EXPECT_EQ(decide({changed(emptied, {.allow = rules({"*"})})}, "POST", "a.test"), Decision::ask);
  EXPECT_THAT(error_of([&] { changed(emptied, {.approved = rules({"a.test"})}); }), HasSubstr("can approve"));
  for (const char* tunnel : {"tls://a.test", "tcp://a.test:8443", "tcp://alias.test:443", "0.0.0.0/0"})
    EXPECT_THAT(error_of([&] { changed(before, {.allow = rules({tunnel})}); }), HasSubstr("tunnel past"));
  EXPECT_EQ(changed(before, {.allow = rules({"tcp://db.test:5432"})}).allow.size(), 1);
  EXPECT_THAT(error_of([&] { changed(emptied, {.allow_provider_tools = true}); }),
              HasSubstr("provider's tools"));
  EXPECT_TRUE(Rulebook{changed(emptied, {.allow = rules({"*"})})}.provider_tools_obstacle());
  EXPECT_FALSE(Rulebook{changed({}, {.allow = rules({"*"})})}.provider_tools_obstacle());
}

TEST(Policy, ANewAskRuleOverrulesWhatNobodyWasAskedToApprove) {
  policy::Policy policy{.approved = rules({"*", "b.test", "POST a.test/x"})};
  policy.answered = rules({"POST a.test/x"});
  policy::withdraw_approvals(policy, rules({"POST a.test"}));
  policy.ask = rules({"POST a.test"});
  EXPECT_EQ(policy.approved, rules({"b.test", "POST a.test/x"}));
  EXPECT_EQ(decide({policy}, "POST", "a.test"), Decision::ask);
  EXPECT_EQ(decide({policy}, "GET", "a.test"), Decision::allow);
}

TEST(Policy, ACeilingAsksAboutATunnelThatCouldReachItsHostByAnotherName) {
  const Rulebook book{.policy = {.allow = rules({"tcp://alias.test:443", "tcp://alias.test:5432"})},
                      .ceilings = {{.allow = rules({"tcp://*:*"}), .ask = rules({"POST a.test"})}}};
  for (const auto& [port, decision] :
       {std::pair<uint16_t, Decision>{443, Decision::ask}, {5432, Decision::allow}}) {
    const policy::Destination tunnel{
        .protocol = Protocol::tcp, .host = HostName::parse("alias.test"), .port = port};
    EXPECT_EQ(book.judge(tunnel).decision, decision);
  }
}

TEST(Policy, DenyBeatsApprovedBeatsAskBeatsAllow) {
  const Rulebook book{{.allow = rules({"*.test"}),
                       .ask = rules({"POST a.test", "other.example"}),
                       .deny = rules({"a.test/x/secret"}),
                       .approved = rules({"POST a.test/x/**"})}};
  EXPECT_EQ(decide(book, "GET", "a.test"), Decision::allow);
  EXPECT_EQ(decide(book, "POST", "a.test"), Decision::ask);
  EXPECT_EQ(decide(book, "POST", "a.test", "/x/y"), Decision::allow);
  EXPECT_EQ(decide(book, "POST", "a.test", "/x/secret"), Decision::deny);
  EXPECT_EQ(decide(book, "GET", "other.example"), Decision::ask);
  EXPECT_EQ(book.judge(https("GET", "other.example", "/", 81)).decision, Decision::deny);
  EXPECT_TRUE(book.resolves(HostName::parse("a.test")));
  EXPECT_FALSE(book.resolves(HostName::parse("other.example")));
}

TEST(Policy, ATunnelIsNoWayAroundARestriction) {
  Rulebook book{
      {.allow = rules({"tls://a.test", "tcp://a.test:22", "0.0.0.0/0:*"}), .deny = rules({"POST *"})}};
  const auto name = HostName::parse("a.test");
  EXPECT_FALSE(book.passes_through(name, 443));
  EXPECT_EQ(book.judge(policy::Destination{.protocol = Protocol::tcp, .host = name, .port = 22}).decision,
            Decision::allow);
  const auto at = [&](const char* address, bool is_private) {
    return book.judge(policy::Destination{Protocol::tcp, {}, policy::Address::parse(address), 22, is_private})
        .decision;
  };
  EXPECT_EQ(at("192.0.2.1", false), Decision::allow);
  EXPECT_EQ(at("10.0.0.1", true), Decision::deny);
  book.policy.deny.clear();
  EXPECT_TRUE(book.passes_through(name, 443));
  book.secret_rules = rules({"a.test/v1/**"});
  EXPECT_FALSE(book.passes_through(name, 443));
}

TEST(Policy, ARestrictionCoversTheOtherSchemeAndOtherPorts) {
  const auto name = HostName::parse("a.test");
  EXPECT_TRUE((Rulebook{{.allow = rules({"*"}), .deny = rules({"https://a.test"})}}
                   .judge(policy::Destination{.host = name, .port = 80})
                   .is_denied()));
  const Rulebook book{{.allow = rules({"tls://a.test:8443"}), .deny = rules({"POST a.test", "b.test"})}};
  EXPECT_FALSE(book.passes_through(name, 8443));
  EXPECT_TRUE(book.has_named_rule(HostName::parse("b.test"), 9443));
}

TEST(Policy, BehindAProxyOnlyTheSandboxsOwnStarNeedsConsent) {
  const Rulebook book{.policy = {rules({"*", "a.test"})}, .ceilings = {{rules({"*"})}}};
  EXPECT_FALSE(
      book.judge(policy::Destination{.host = HostName::parse("a.test"), .port = 443, .is_unchecked = true})
          .is_denied());
  EXPECT_TRUE(
      book.judge(policy::Destination{.host = HostName::parse("b.test"), .port = 443, .is_unchecked = true})
          .is_denied());
}

TEST(Policy, RefusesTcpRulesThatAnAddressCouldNotTellApart) {
  EXPECT_THAT(error_of([] { policy::Policy{rules({"tcp://*.a.test:22"})}.validate(); }),
              HasSubstr("one exact host"));
  std::map<std::string, std::string> seen;
  for (int number = 0;; ++number) {
    const std::string rule = fmt::format("tcp://n{}.test", number);
    const auto [first, is_new] =
        seen.emplace(policy::synthetic_address(HostName::parse(rule.substr(6))).str(), rule);
    if (is_new) continue;
    const auto outcome = [&](const char* port) {
      return error_of([&] { policy::Policy{rules({first->second + ":1", rule + port})}.validate(); });
    };
    EXPECT_THAT(outcome(":1"), HasSubstr("share a synthetic address"));
    EXPECT_EQ(outcome(":2"), "(no error)");
    break;
  }
  // Saved guests remember it.
  EXPECT_EQ(policy::synthetic_address(HostName::parse("db.example.com")).str(), "198.19.249.240");
}

policy::Rules any_rules() {
  policy::Rules list;
  for (int count = *rc::gen::inRange(0, 3); count > 0; --count) {
    list.push_back(policy::Rule::parse(text_from({"GET "}, 1) +
                                       *rc::gen::element<std::string>("a.test", "*.test", "*") +
                                       text_from({"/a"}, 1) + text_from({"/**"}, 1)));
  }
  return list;
}

TEST(Policy, ARestrictionNeverWidensAndTheShimAgreesWithTheGateway) {
  int allowed = 0;
  check_property([&] {
    const Rulebook open{{.allow = any_rules(), .ask = any_rules(), .approved = any_rules()}};
    Rulebook narrowed = open;
    narrowed.policy.deny = any_rules();
    for (int count = *rc::gen::inRange(0, 3); count > 0; --count)
      narrowed.ceilings.push_back({any_rules(), any_rules()});
    const auto request =
        https(*rc::gen::element<std::string>("GET", "PUT"),
              *rc::gen::element<std::string>("a.test", "b.test", "c.example"), "/" + text_from({"a/"}, 2));
    const Decision decision = narrowed.judge(request).decision;
    RC_ASSERT(decision <= open.judge(request).decision);
    RC_ASSERT(decision <= narrowed.judge(request.destination()).decision);
    if (decision == Decision::deny) return;
    ++allowed;
    RC_ASSERT(!policy::any_matches(narrowed.policy.deny, request));
    for (const auto& ceiling : narrowed.ceilings) RC_ASSERT(policy::any_matches(ceiling.allow, request));
    RC_ASSERT(decision == Decision::ask || narrowed.resolves(request.host));
  });
  EXPECT_GT(allowed, 50);
}

}  // namespace
}  // namespace airlock::test
