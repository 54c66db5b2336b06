#include "net/url.h"

#include "support.h"

namespace airlock::test {
namespace {

using testing::Pair;

TEST(Url, HasItsParts) {
  const Url url = Url::parse("HTTPS://me@corp.test:p%40ss@[2001:db8::1]:8443/a%2Fb?q=1#f").value();
  EXPECT_EQ(url.scheme, "https");
  EXPECT_TRUE(url.has_login);
  EXPECT_EQ(url.host, "2001:db8::1");
  EXPECT_EQ(url.host_and_port(), "[2001:db8::1]:8443");
  EXPECT_EQ(url.path, "/a%2Fb");
  EXPECT_EQ(url.query, "q=1");
  EXPECT_EQ(url.fragment, "f");
  EXPECT_FALSE(url.is_origin());
  EXPECT_TRUE(Url::parse("http://a.test//").value().is_origin());
}

TEST(Url, TakesWhatPeopleLeaveUnescaped) {
  const Url url = Url::parse("https://bücher.test/a b/[id]/%25?x={1}|2%").value();
  EXPECT_EQ(url.host, "bücher.test");
  EXPECT_EQ(url.path, "/a%20b/%5Bid%5D/%25");
  EXPECT_EQ(url.query, "x=%7B1%7D%7C2%25");
}

TEST(Url, ANameMayStartLikeAnAddress) {
  for (const std::string host : {"1.2.3.4", "1.2.3.4.test", "1.2.3.45a", "[::ffff:1.2.3.4]"})
    EXPECT_EQ(Url::parse("http://" + host + ":80/a").value().host_and_port(), host + ":80");
}

TEST(Url, RefusesWhatNamesNoHostOrNoPort) {
  for (const char* text : {"", "a.test", "://a.test", "file:///a", "http://", "http://a:b", "http://a:80x/",
                           "http://[::1]x", "http://a:65536", "http://[a]", "http://a%0d%0a/", "a b://c"})
    EXPECT_FALSE(Url::parse(text)) << text;
}

TEST(Url, AQueryComesBackAsItWasEncoded) {
  EXPECT_THAT(parse_query("a=1+2%2B&&b&c=[/?#=]&a="),
              ElementsAre(Pair("a", "1 2+"), Pair("b", ""), Pair("c", "[/?#=]"), Pair("a", "")));
  EXPECT_THAT(parse_query(""), ElementsAre());
  EXPECT_THAT(error_of([] { parse_query("a=%"); }), HasSubstr("bad percent escape"));
  check_property([](const std::string& name, const std::string& value) {
    const auto pairs = parse_query(percent_encode(name) + "=" + percent_encode(value));
    RC_ASSERT(pairs.size() == 1U && pairs[0].first == name && pairs[0].second == value);
  });
}

}  // namespace
}  // namespace airlock::test
