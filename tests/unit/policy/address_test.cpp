#include "policy/address.h"

#include "support.h"

namespace airlock::test {
namespace {

using policy::Address;
using policy::Cidr;

TEST(Address, SpecialRangesAreRefused) {
  for (const char* text :
       {"127.0.0.1",   "0.0.0.0",         "10.255.255.255", "172.16.0.0",      "172.31.255.255",
        "192.168.0.1", "169.254.169.254", "100.64.0.0",     "100.100.100.200", "168.63.129.16",
        "192.0.0.192", "198.18.1.2",      "224.0.0.1",      "255.255.255.255", "::",
        "::1",         "fe80::1",         "fd00:ec2::254",  "ff02::1",         "::ffff:192.0.2.1",
        "::192.0.2.1", "64:ff9b::a00:1",  "2002:a00:1::",   "2001:0:a00:1::"}) {
    EXPECT_TRUE(policy::reason_to_refuse(Address::parse(text), {}, {})) << text;
  }
}

TEST(Address, TheirNeighboursArePublic) {
  for (const char* text : {"9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0", "100.63.255.255",
                           "100.128.0.0", "198.20.0.0", "203.0.113.1", "2001:db8::1", "2600::"}) {
    EXPECT_FALSE(policy::reason_to_refuse(Address::parse(text), {}, {})) << text;
  }
}

TEST(Address, TheOperatorOpensOnlyTheRangeGiven) {
  const std::vector own{Address::parse("192.0.2.1")};
  const std::vector opened{Cidr::parse("10.1.0.0/17")};
  const auto refused = [&](const char* text) {
    return policy::reason_to_refuse(Address::parse(text), own, opened).has_value();
  };
  EXPECT_FALSE(refused("10.1.127.255"));
  EXPECT_TRUE(refused("10.1.128.0"));
  EXPECT_TRUE(refused("::ffff:10.1.0.1"));
  EXPECT_TRUE(refused("192.0.2.1"));
  EXPECT_FALSE(refused("192.0.2.2"));
}

}  // namespace
}  // namespace airlock::test
