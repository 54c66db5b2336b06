#include "gateway/dns/dns_message.h"

#include "support.h"

namespace airlock::test {
namespace {

using namespace std::string_literals;
using gateway::DnsQuery;

std::string query_for(const std::string& labels) {
  return "\x12\x34\1\0\0\1\0\0\0\0\0\0"s + labels + "\0\0\1\0\1"s;
}

TEST(DnsQuery, IsAnsweredWithItsIdAndOnlyIpv4Addresses) {
  const auto query = DnsQuery::parse(query_for("\3api\7example")).value();
  EXPECT_EQ(query.name(), "api.example");
  EXPECT_EQ(query.type(), "A");
  const std::vector addresses{policy::Address::parse("192.0.2.7"), policy::Address::parse("2001:db8::1")};
  const std::string reply = query.answer(addresses, 30);
  EXPECT_TRUE(reply.starts_with("\x12\x34\x81\x80\0\1\0\1"s));
  EXPECT_TRUE(reply.ends_with("\xc0\0\2\7"s));
  EXPECT_FALSE(DnsQuery::parse(reply)) << "a forged reply is not a query";
}

TEST(DnsQuery, ADotInsideALabelDoesNotMakeAnotherName) {
  const auto query = DnsQuery::parse(query_for("\013api.example")).value();
  EXPECT_THAT(error_of([&] { policy::HostName::parse(query.name()); }), HasSubstr("not a host name"));
}

TEST(DnsQuery, DamagedQueriesAreDroppedOrAnswered) {
  check_property([](char byte) {
    std::string bytes = query_for("\3api\7example");
    bytes[*rc::gen::inRange<size_t>(2, bytes.size())] = byte;
    bytes.resize(bytes.size() - *rc::gen::inRange<size_t>(0, 2));
    if (const auto query = DnsQuery::parse(bytes)) RC_ASSERT(query->answer({}, 1).starts_with("\x12\x34"));
  });
}

}  // namespace
}  // namespace airlock::test
