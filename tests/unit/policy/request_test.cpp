#include <algorithm>
#include <map>

#include "base/text.h"
#include "support.h"

namespace airlock::test {
namespace {

using namespace std::string_literals;
using policy::HostName;
using policy::RequestPath;

TEST(HostName, HasOneCanonicalForm) {
  EXPECT_EQ(HostName::parse("API.Example.COM.").str(), "api.example.com");
  EXPECT_EQ(HostName::parse("BÜCHER.example").str(), "xn--bcher-kva.example");
  check_property([] {
    const std::string text = text_from({"a", "B", ".", "-", "é", "1", "。"}, 6);
    std::string once;
    if (error_of([&] { once = HostName::parse(text).str(); }) == "(no error)")
      RC_ASSERT(HostName::parse(once).str() == once);
  });
}

TEST(HostName, RefusesWhatAResolverCouldReadDifferently) {
  for (const auto& text :
       {""s, "."s, "a..b"s, "a.com.."s, "evil.com\0.good.com"s, "a b"s, "a/b"s, "a@b"s, "a%2eb"s,
        "192.0.2.1"s, "2130706433"s, "0x7f.0x1"s, "::1"s, "１２７.０.０.１"s, std::string(64, 'a')}) {
    EXPECT_THAT(error_of([&] { HostName::parse(text); }), HasSubstr("is not a host name")) << printable(text);
  }
}

TEST(RequestPath, ResolvesDotSegmentsAndKeepsEscapes) {
  for (const auto& [raw, sent] : std::map<std::string, std::string>{{"/", "/"},
                                                                    {"/a/../b", "/b"},
                                                                    {"/a/%2E%2e/b/", "/b/"},
                                                                    {"/../a/.", "/a/"},
                                                                    {"/a/..", "/"},
                                                                    {"/@s%2fp", "/@s%2fp"},
                                                                    {"/a//b", "/a//b"},
                                                                    {"/.../..a", "/.../..a"}}) {
    EXPECT_EQ(RequestPath::parse(raw).str(), sent) << raw;
  }
}

TEST(RequestPath, RefusesWhatServersDisagreeOn) {
  for (const char* raw : {"a", "/a/..%2fb", "/a/..\\b", "/a/%5c..%5cb", "/a/..;x/b", "/a/%252e%252e/b",
                          "/a%00", "/a%2", "/a#b", "/a/..%20/b"}) {
    EXPECT_THAT(error_of([&] { RequestPath::parse(raw); }), HasSubstr("the path")) << raw;
  }
}

TEST(RequestPath, WhatIsSentMeansWhatWasJudged) {
  check_property([] {
    const std::string raw = "/" + text_from({"/", "/", ".", "..", "%2e", "%2F", "a", "b", ";", "%25"}, 8);
    RequestPath path;
    if (error_of([&] { path = RequestPath::parse(raw); }) != "(no error)") return;
    const RequestPath again = RequestPath::parse(path.str());
    RC_ASSERT(again.str() == path.str());
    RC_ASSERT(again.segments() == path.segments());
    RC_ASSERT(std::ranges::count(path.split_segments(), "..") == 0);
  });
}

TEST(Request, EveryNameOfTheDestinationMustAgree) {
  const auto verdict = [](const std::string& target, const std::string& host, const std::string& sni) {
    return error_of([&] {
      policy::Request::interpret({.method = "GET", .target = target, .headers = {{"Host", host}}},
                                 {true, 443, sni});
    });
  };
  EXPECT_EQ(verdict("HTTPS://A.test:443?q", "a.test.", "A.TEST"), "(no error)");
  EXPECT_THAT(verdict("/", "a.test", "b.test"), HasSubstr("the TLS handshake says b.test"));
  EXPECT_THAT(verdict("/", "a.test", ""), HasSubstr("SNI"));
  EXPECT_THAT(verdict("https://b.test/", "a.test", "a.test"), HasSubstr("the URL says b.test"));
  EXPECT_THAT(verdict("https://a.test@b.test/", "a.test", "a.test"), HasSubstr("not a host name"));
  EXPECT_THAT(verdict("/", "a.test:8443", "a.test"), HasSubstr("sent to port 443"));
}

TEST(Request, IsRebuiltFromWhatWasJudged) {
  const http::Head original{.headers = {{"Host", "A.TEST."},
                                        {"Connection", "X-Hop, Host"},
                                        {"X-Hop", "1"},
                                        {"Upgrade", "h2c"},
                                        {"Accept", "*/*"}}};
  EXPECT_EQ(http::serialize(policy::rebuild(https("GET", "A.TEST.", "/x/../y?q", 8443), original)),
            "GET /y?q HTTP/1.1\r\nHost: a.test:8443\r\nAccept: */*\r\n\r\n");
}

}  // namespace
}  // namespace airlock::test
