#include "rig.h"

namespace airlock::test {
namespace {

using testing::Not;

Task<> send_request(HttpEnd& guest, std::string method, std::string target, std::string host = "a.test") {
  http::Head head = with_key(std::move(method), std::move(target));
  head.headers.add("Host", host);
  co_await guest.http.write_head(head);
}

GATEWAY_TEST(Session, TheOriginGetsTheSecretAndTheGuestNeverDoes) {
  co_await rig.configure({}, "a.test");
  const auto guest = co_await rig.connect("a.test");
  co_await send_request(*guest, "GET", "/user?private=1");
  const auto origin = co_await rig.accept("a.test");
  EXPECT_EQ((co_await origin->read_request()).headers.get("Authorization"), kValue);
  co_await origin->reply(fmt::format("you sent {}.", kValue));
  const Received reply = co_await guest->read_reply();
  EXPECT_THAT(reply.body, testing::AllOf(HasSubstr("you sent"), Not(HasSubstr(kValue))));
  const AuditRecord record = co_await rig.next_record();
  EXPECT_EQ(std::tuple(record.verdict, record.path, record.status),
            std::tuple(AuditVerdict::allowed, "/user", 200));
  EXPECT_THAT(record.secrets, ElementsAre("KEY"));
}

GATEWAY_TEST(Session, ARefusedRequestDialsNothing) {
  co_await rig.configure({.allow = rules({"GET a.test/public/**", "b.test"})});
  for (const auto& [method, target, host] :
       std::vector<std::array<std::string, 3>>{{"POST", "/public/a", "a.test"},
                                               {"GET", "/private", "a.test"},
                                               {"GET", "/public/../private", "a.test"},
                                               {"GET", "/public/a", "b.test"}}) {
    const auto guest = co_await rig.connect("a.test");
    co_await send_request(*guest, method, target, host);
    EXPECT_EQ((co_await guest->read_reply()).head.headers.get("X-Airlock-Verdict"), "denied") << target;
    EXPECT_FALSE((co_await rig.next_record()).forwarded);
  }
  EXPECT_EQ(rig.dials, 0U);
}

GATEWAY_TEST(Session, AnOriginWithAnothersCertificateGetsNoRequest) {
  co_await rig.configure({}, "a.test");
  const auto guest = co_await rig.connect("a.test");
  co_await send_request(*guest, "GET", "/");
  EXPECT_TRUE(co_await attempt(discard_result(rig.accept("impostor.test"))));
  EXPECT_THAT((co_await guest->read_reply()).body, HasSubstr("certificate was refused"));
  EXPECT_FALSE((co_await rig.next_record()).forwarded);
}

GATEWAY_TEST(Session, NoSecretTravelsInTheClear) {
  co_await rig.configure({.allow = rules({"http://a.test"})}, "a.test");
  const auto guest = co_await rig.connect("");
  co_await send_request(*guest, "GET", "/");
  const auto origin = co_await rig.accept("");
  EXPECT_EQ((co_await origin->read_request()).headers.get("Authorization"), kPlaceholder);
}

GATEWAY_TEST(Session, ARequestThatCannotBeRecordedDoesNotLeave) {
  co_await rig.configure({.allow = rules({"http://a.test"})});
  rig.can_record = false;
  const auto guest = co_await rig.connect("");
  co_await send_request(*guest, "DELETE", "/");
  const auto origin = co_await rig.accept("");
  EXPECT_THAT((co_await guest->read_reply()).body, HasSubstr("the audit log is full"));
  co_await rig.configure({});
  EXPECT_EQ(co_await origin->http.read_raw(), "");
}

GATEWAY_TEST(Session, WithdrawingASecretCutsTheReplyThatIsUnderWay) {
  co_await rig.configure({.allow = rules({"a.test"})}, "a.test");
  const auto guest = co_await rig.connect("a.test");
  co_await send_request(*guest, "GET", "/stream");
  const auto origin = co_await rig.accept("a.test");
  co_await origin->read_request();
  co_await origin->http.write_head({.status = 200, .framing = {http::Framing::chunked}}, "first line\n");
  co_await guest->http.read_reply({.method = "GET"}, "the gateway");
  co_await rig.configure({.allow = rules({"a.test"})});
  EXPECT_TRUE(co_await attempt(discard_result(guest->http.read_whole_body(kMiB))));
  EXPECT_THAT((co_await rig.next_record()).reason, HasSubstr("the secret KEY was withdrawn"));
}

GATEWAY_TEST(Session, AnApprovalLetsOneRequestThrough) {
  co_await rig.configure({.ask = rules({"DELETE a.test"})}, "a.test");
  const auto guest = co_await rig.connect("a.test");
  co_await send_request(*guest, "DELETE", "/repo");
  const wire::Ask first = co_await rig.next_question();
  EXPECT_THAT(encode(first.question), testing::AllOf(HasSubstr("/repo"), Not(HasSubstr("real+value"))));
  EXPECT_EQ(rig.dials, 0U);
  co_await rig.answer({.id = first.id, .approval = "one"});
  const auto origin = co_await rig.accept("a.test");
  co_await origin->read_request();
  co_await origin->reply("deleted\n");
  EXPECT_EQ((co_await guest->read_reply()).body, "deleted\n");

  co_await send_request(*guest, "DELETE", "/repo");
  co_await rig.answer({.id = (co_await rig.next_question()).id, .failure = {{Code::forbidden, "not twice"}}});
  EXPECT_THAT((co_await guest->read_reply()).body, HasSubstr("not twice"));
}

GATEWAY_TEST(Session, AGetIsSentAgainIfTheOriginDropsAReusedConnection) {
  co_await rig.configure({.allow = rules({"http://a.test"})});
  const auto guest = co_await rig.connect("");
  co_await send_request(*guest, "GET", "/first");
  auto origin = co_await rig.accept("");
  co_await origin->read_request();
  co_await origin->reply("first");
  co_await guest->read_reply();

  co_await send_request(*guest, "GET", "/second");
  EXPECT_EQ((co_await origin->read_request()).target, "/second");
  origin.reset();
  origin = co_await rig.accept("");
  EXPECT_EQ((co_await origin->read_request()).target, "/second");
  co_await origin->reply("second");
  EXPECT_EQ((co_await guest->read_reply()).body, "second");
}

}  // namespace
}  // namespace airlock::test
