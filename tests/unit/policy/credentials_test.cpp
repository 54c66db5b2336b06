#include "policy/credentials/credentials.h"

#include "base/text.h"
#include "support.h"

namespace airlock::test {
namespace {

std::string after_swap(const policy::Request& request, http::Headers headers) {
  const std::vector<policy::Credential> credentials{
      {"NAME", "fake", "real", {policy::Rule::parse("a.test/v1/**")}, {{}, {"key"}}}};
  http::Head head{.method = request.method, .target = request.target(), .headers = std::move(headers)};
  const bool used = !policy::add_credentials(credentials, request, head, 0).names.empty();
  return used ? http::serialize(head) : "unused";
}

TEST(Credentials, OnlySlotsAreFilled) {
  EXPECT_EQ(after_swap(https("GET", "a.test", "/v1/fake?q=fake&key=fake"),
                       {{"authorization", "token fake"}, {"Cookie", "fake"}}),
            "GET /v1/fake?q=fake&key=real HTTP/1.1\r\nauthorization: token real\r\nCookie: fake\r\n\r\n");
  EXPECT_THAT(after_swap(https("GET", "a.test", "/v1"), {{"Authorization", "basic " + to_base64("fake:")}}),
              HasSubstr(to_base64("real:")));
}

TEST(Credentials, NothingIsFilledOutOfScopeOrInTheClear) {
  const http::Headers headers{{"Authorization", "fake"}};
  EXPECT_EQ(after_swap(https("GET", "a.test", "/v1/../v2"), headers), "unused");
  EXPECT_EQ(after_swap(https("GET", "b.test", "/v1"), headers), "unused");
  auto plain = https("GET", "a.test", "/v1");
  plain.tls = false;
  EXPECT_EQ(after_swap(plain, headers), "unused");
}

TEST(Credentials, ASlotMustHoldThePlaceholderAndNoOtherKey) {
  const std::vector<policy::Credential> credentials{
      {"NAME", "fake", "real", rules({"a.test/v1/**"}), {{}, {"key"}}}};
  const auto is_refused = [&](const std::string& target, const std::string& value) {
    const http::Head head{.headers = {{"Authorization", value}}};
    return error_of([&] {
             policy::refuse_other_credentials(credentials, https("GET", "a.test", target), head);
           }) != "(no error)";
  };
  for (const std::string value : {"", "fake", "Bearer fake", "Token token=fake"})
    EXPECT_FALSE(is_refused("/?key=fake", value));
  for (const char* pair : {"me@example.com:fake", "fake:", "fake:x-oauth-basic"})
    EXPECT_FALSE(is_refused("/", "Basic " + to_base64(pair)));
  for (const std::string value : {"other", "Bearer 0123456789abcdef,fake", "0123456789abcdef0123 fake"})
    EXPECT_TRUE(is_refused("/", value));
  EXPECT_TRUE(is_refused("/?k%65y=other", ""));
}

TEST(Credentials, APlaceholderKeepsOnlyAWellKnownPrefix) {
  EXPECT_EQ(policy::make_placeholder("sk-ant-api03-SECRET", "123"), "sk-ant-api03-airlock123");
  EXPECT_EQ(policy::make_placeholder("my_own_SECRET", "123"), "airlock123");
}

}  // namespace
}  // namespace airlock::test
