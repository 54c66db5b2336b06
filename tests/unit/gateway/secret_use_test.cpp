#include "base/json.h"
#include "exchanges.h"

namespace airlock::test {
namespace {

using testing::Not;
using testing::StartsWith;

http::Head typed(const std::string& type) { return {.status = 200, .headers = {{"Content-Type", type}}}; }

std::string minted(gateway::Keyring& keyring, const std::string& body,
                   const std::string& type = "application/json", const std::string& path = "/oauth/token") {
  return Exchange(keyring, with_key("POST", path)).receive(typed(type), body).body;
}

std::string field(const std::string& body, const char* name) {
  return std::string(parse_json(body).at(name).as_string());
}

std::string header_sent(gateway::Keyring& keyring, const char* name, const std::string& value,
                        const std::string& path = "/") {
  try {
    return std::string(Exchange(keyring, {.method = "GET", .target = path, .headers = {{name, value}}})
                           .sent.headers.get(name)
                           .value_or(""));
  } catch (const Error& error) {
    return error.what();
  }
}

std::string cookie_set(gateway::Keyring& keyring, const std::string& text, http::Head request = with_key()) {
  const Received reply =
      Exchange(keyring, std::move(request)).receive({.status = 200, .headers = {{"Set-Cookie", text}}}, "");
  return std::string(cut(reply.head.headers.get("Set-Cookie").value(), ';').before);
}

TEST(EarnedToken, WorksInAGatewayThatNeverSawItAndInNoOtherSandbox) {
  auto keyring = keyring_for();
  const std::string body = minted(keyring, R"({"access_token": "ghs_real\/token", "expires_in": 9})");
  const std::string token = field(body, "access_token");
  EXPECT_EQ(body, R"({"access_token": ")" + token + R"(", "expires_in": 9})");
  EXPECT_THAT(token, testing::AllOf(StartsWith("ghs_airlock_"), Not(HasSubstr("real"))));

  auto later = keyring_for();
  EXPECT_EQ(header_sent(later, "Authorization", "Bearer " + token), "Bearer ghs_real/token");
  EXPECT_EQ(header_sent(later, "Authorization", "Basic " + to_base64("x:" + token)),
            "Basic " + to_base64("x:ghs_real/token"));
  EXPECT_EQ(header_sent(later, "X-Note", token), token);
  EXPECT_THAT(Exchange(later, with_key()).receive({.status = 200}, "ghs_real/token").body,
              StartsWith("ghs_airlock_"));
  EXPECT_THAT(header_sent(later, "Authorization", "gho" + token.substr(3)), HasSubstr("not the placeholder"));
  auto stranger = keyring_for("a.test", "two");
  EXPECT_THAT(header_sent(stranger, "Authorization", token), HasSubstr("not the placeholder"));
  auto narrow = keyring_for("a.test/api/**");
  EXPECT_EQ(header_sent(narrow, "Authorization", token, "/other"), token);
}

TEST(EarnedToken, IsFoundInEachFormatHoweverTheBodyIsCut) {
  const std::vector<std::pair<std::string, std::string>> replies{
      {"application/json", R"( {"a":["x\"",{}],"data":{"refreshToken":"minted-1"},"id_token":"minted-2"})"},
      {"application/json",
       R"({"A":{"B":{"Credentials":{"SecretAccessKey":"minted-1","SessionToken":"minted-2"}}}})"},
      {"text/xml", "<R><AccessKeyId>ASIA</AccessKeyId><SecretAccessKey>minted-1</SecretAccessKey></R>"},
      {"application/yaml", "---\naccess_token: minted-1 # a comment\r\n:refresh_token: 'minted-2'"},
      {"text/x-yaml", "data:\n  id_token: >-\n    minted-1\n  token: !!str \"Bearer minted-2\"\n"},
      {"application/x-yaml", "{scope: 'a, b', access_token: minted-1, data: {\"id_token\":\"minted-2\"}}\n"},
      {"application/x-www-form-urlencoded", "scope=a&access_token=minted%2D1&token=minted-2"}};
  for (const auto& [type, body] : replies) {
    auto keyring = keyring_for();
    const std::string whole = minted(keyring, body, type);
    EXPECT_THAT(whole, testing::AllOf(Not(HasSubstr("minted")), HasSubstr("airlock_")));
    http::Head chunked = typed(type);
    chunked.framing = {http::Framing::chunked};
    for (size_t size = 1; size < body.size(); ++size) {
      auto fresh = keyring_for();
      EXPECT_EQ(Exchange(fresh, with_key("POST", "/oauth/token")).receive(chunked, body, size).body, whole);
    }
  }
}

TEST(EarnedToken, AReplyInABinaryFormatIsRefusedWhereTokensAreIssued) {
  auto keyring = keyring_for();
  const std::string body =
      "\x81\xac"
      "access_token\xa8minted-1";
  EXPECT_THAT(
      Exchange(keyring, with_key("POST", "/token")).receive(typed("application/msgpack"), body).failure,
      HasSubstr("ask for JSON"));
  EXPECT_EQ(minted(keyring, "\x90", "application/msgpack", "/list"), "\x90");
}

TEST(EarnedToken, OtherDataStaysAsItIs) {
  auto keyring = keyring_for();
  for (const std::string body :
       {R"({"token":"a-cursor-of-a-list"})", R"({"items":[{"access_token":"an example"}]})",
        R"({"text":"{\"access_token\":\"quoted\"}"})", R"({"access_token":null})"})
    EXPECT_EQ(minted(keyring, body, "application/json", "/list"), body);
  for (const std::string body :
       {"items:\n- name: a\n  access_token: example-1\n", "a:\n  b:\n    access_token: example-1\n",
        "access_token:\n  type: string-1\n", "a: [{access_token: example-1}]\ntoken: a-cursor\n"})
    EXPECT_EQ(minted(keyring, body, "application/yaml", "/list"), body);
  for (const std::string script :
       {R"(function f(){t=get("access_token");fetch(u,{method:"POST"})})",
        R"(f({t:get("access_token"),mode:"cors"}))", R"(var l={"access_token":"Token"})"})
    EXPECT_EQ(minted(keyring, script, "text/javascript", "/app.js?v=3"), script);
  minted(keyring, R"({"errors":{"token":"required"}})", "application/json", "/login");
  cookie_set(keyring, "sidebar=pinned-open");
  EXPECT_EQ(Exchange(keyring, with_key()).receive({.status = 200}, "required, pinned-open").body,
            "required, pinned-open");
}

TEST(EarnedToken, OneThatCameWithoutTheSecretIsHiddenAndNeverSwappedBack) {
  auto keyring = keyring_for();
  const std::string body = R"({"access_token":"for-a-code-1"})";
  const auto fetched = [&](const char* path) {
    return Exchange(keyring, {.method = "GET", .target = path}).receive(typed("application/json"), body).body;
  };
  EXPECT_EQ(fetched("/example.json"), body);
  const std::string token = field(fetched("/token"), "access_token");
  EXPECT_THAT(token, StartsWith("airlock_"));
  EXPECT_THAT(header_sent(keyring, "Authorization", token), HasSubstr("not the placeholder"));
}

TEST(EarnedToken, NeitherASchemeNorAPlainTypeNorARangeHidesOne) {
  auto keyring = keyring_for();
  http::Head request = with_key("GET", "/login");
  request.headers.add("Range", "bytes=900000-");
  Exchange exchange(keyring, request);
  EXPECT_FALSE(exchange.sent.headers.get("Range"));
  const std::string token =
      field(exchange.receive(typed("text/plain"), R"({"token":"Bearer minted-1"})").body, "token");
  EXPECT_THAT(token, StartsWith("Bearer airlock_"));
  EXPECT_EQ(header_sent(keyring, "Authorization", token), "Bearer minted-1");
}

TEST(EarnedToken, ARangeFarIntoAReplyDoesNotRevealOne) {
  auto keyring = keyring_for();
  const std::string token(60, 'T');
  const std::string body = fmt::format(R"({{"padding":"{:100000}","access_token":"{}"}})", "", token);
  const auto asking_for_the_end = [](const char* method) {
    http::Head request = with_key(method, "/profile");
    request.headers.add("Range", "bytes=100000-");
    return request;
  };
  const size_t first_sent = 100000 - 4096;
  http::Head partial = typed("application/json");
  partial.status = 206;
  partial.headers.add("Content-Range",
                      fmt::format("bytes {}-{}/{}", first_sent, body.size() - 1, body.size()));

  Exchange download(keyring, asking_for_the_end("GET"));
  ASSERT_EQ(download.receive(partial, body.substr(first_sent)).failure, "again");
  download.filter.prepare(download.sent);
  EXPECT_FALSE(download.sent.headers.get("Range"));
  const Received end = download.receive(typed("application/json"), body);
  EXPECT_EQ(end.head.status, 206);
  EXPECT_EQ(end.body.size(), body.size() - 100000);
  EXPECT_THAT(end.body, HasSubstr("access_token"));
  EXPECT_THAT(end.body, Not(HasSubstr(token.substr(0, 8))));

  // A POST cannot be sent a second time.
  EXPECT_THAT(Exchange(keyring, asking_for_the_end("POST")).receive(partial, body.substr(first_sent)).failure,
              HasSubstr("only a part of an object"));
}

TEST(EarnedToken, OneThatTwoSecretsEarnedWorksOnlyWhereBothMayGo) {
  auto keyring = keyring_for();
  auto credentials = keyring.credentials();
  credentials.push_back({.name = "NARROW",
                         .placeholder = "airlockNARROW",
                         .value = "a-narrow-secret",
                         .rules = rules({"a.test/oauth/**"}),
                         .sealing_key = sha256("narrow")});
  keyring.replace(credentials);
  http::Head request = with_key("POST", "/oauth/token");
  request.headers.add("X-Api-Key", "airlockNARROW");
  const std::string token = field(
      Exchange(keyring, request).receive(typed("application/json"), R"({"access_token":"minted-1"})").body,
      "access_token");
  const std::string cookie = cookie_set(keyring, "sid=minted-2", request);
  const std::string renewed = cookie_set(
      keyring, "sid=minted-3", {.method = "GET", .target = "/oauth/me", .headers = {{"Cookie", cookie}}});
  EXPECT_EQ(header_sent(keyring, "Authorization", token, "/oauth/me"), "minted-1");
  EXPECT_EQ(header_sent(keyring, "Cookie", renewed, "/oauth/me"), "sid=minted-3");
  EXPECT_THAT(header_sent(keyring, "Authorization", token, "/other"), HasSubstr("not the placeholder"));
  EXPECT_EQ(header_sent(keyring, "Cookie", cookie + "; " + renewed, "/other"), "");
}

// The guest has the host echo its guess as a token, and then echo the real value behind the same padding.
Received echo_after_guess(gateway::Keyring& keyring, const std::string& guess, const std::string& real,
                          size_t piece_size) {
  const std::string padding(40, '0');
  minted(keyring, encode(StringMap{{"access_token", padding + guess}}));
  return Exchange(keyring, with_key())
      .receive({.status = 200, .headers = {{"Location", padding + real}}}, padding + real, piece_size);
}

TEST(PlantedToken, TellsNothingOfAStoredSecret) {
  for (const size_t piece_size : {1, 43, 4096}) {
    for (const std::string guess : {"ghp_ab", "ghp_aZ"}) {
      auto keyring = keyring_for();
      const Received echo = echo_after_guess(keyring, guess, kValue, piece_size);
      EXPECT_EQ(echo.body, std::string(40, '0') + kPlaceholder);
      EXPECT_EQ(echo.head.headers.get("Location"), echo.body);
    }
  }
}

TEST(PlantedToken, ARightGuessAtAnEarnedOneIsTheLast) {
  const std::string real = "earned-" + to_hex(sha256("one") + sha256("two"));
  for (const bool in_header : {false, true}) {
    auto keyring = keyring_for();
    minted(keyring, encode(StringMap{{"access_token", real}}));
    const Received after_miss = echo_after_guess(keyring, "Z", real, 7);
    EXPECT_THAT(after_miss.body, StartsWith(std::string(40, '0') + "airlock_")) << after_miss.failure;
    minted(keyring, R"({"access_token":"1111111111111111111111111111111e"})");
    const std::string text = std::string(31, '1') + real;
    const Received echo = Exchange(keyring, with_key())
                              .receive({.status = 200, .headers = {{"Location", in_header ? text : ""}}},
                                       in_header ? "" : text.substr(0, 140), 3, false);
    EXPECT_THAT(echo.failure, HasSubstr("a guess"));
    EXPECT_THAT(Exchange(keyring, with_key("POST", "/token"))
                    .receive(typed("application/json"), R"({"access_token":"next-guess-1"})")
                    .failure,
                HasSubstr("no new ones"));
  }
}

TEST(PlantedToken, CannotBeUsedAgainOnceAGuessHasBeenRight) {
  const std::string real = "earned-" + to_hex(sha256("one"));
  const std::string padding(20, '1');
  auto keyring = keyring_for();
  for (const std::string& token : {real, padding + "e"})
    minted(keyring, encode(StringMap{{"access_token", token}}));
  const auto outcome = [&](const std::string& guess) {
    const Received echo = Exchange(keyring, with_key()).receive({.status = 200}, padding + guess);
    return std::pair(echo.body, echo.failure);
  };
  EXPECT_THAT(outcome(real.substr(0, 9)).second, HasSubstr("a guess"));
  EXPECT_EQ(outcome(real.substr(0, 10)), outcome(real.substr(0, 9) + "Z"));
}

TEST(PlantedToken, NoWaitOrCutShowsWhetherItsStartOccursInAnEarnedOne) {
  const std::string real = "earned-" + to_hex(sha256("one"));
  for (const size_t echoed : {real.size(), real.size() - 9}) {
    for (const auto framing : {http::Framing::chunked, http::Framing::until_close}) {
      const auto outcome = [&](const std::string& guess) {
        auto keyring = keyring_for();
        for (const std::string& token : {real, guess + std::string(60, 'Z')})
          minted(keyring, encode(StringMap{{"access_token", token}}));
        const Received echo =
            Exchange(keyring, with_key())
                .receive({.status = 200, .framing = {framing}}, "is " + real.substr(0, echoed), 99,
                         framing == http::Framing::until_close);
        return std::pair(echo.body, echo.failure);
      };
      EXPECT_EQ(outcome(real.substr(30, 6)), outcome("Y1Y2Y3"));
    }
  }
}

TEST(EarnedToken, NeitherThePathsSpellingNorJsonpHidesOneAndAnEchoMakesNoneUsable) {
  auto keyring = keyring_for();
  EXPECT_THAT(minted(keyring, R"({"token":"opaque"})", "application/json", "/%6Cogin/"),
              Not(HasSubstr("opaque")));
  EXPECT_THAT(
      minted(keyring, R"(/**/f({"data":{"access_token":"opaque"}}))", "text/javascript", "/r?callback=f"),
      Not(HasSubstr("opaque")));
  const std::string echo =
      minted(keyring, R"({"metadata":{"access_token":"a-strangers"}})", "application/json", "/files");
  EXPECT_THAT(
      header_sent(keyring, "Authorization", field(to_text(parse_json(echo).at("metadata")), "access_token")),
      HasSubstr("not the placeholder"));
  const std::string pom =
      "<project><a/><build><accessToken>example</accessToken></build><token>${env.T}</token></project>";
  EXPECT_EQ(minted(keyring, pom, "text/xml"), pom);
}

TEST(EarnedToken, AJwtKeepsItsClaims) {
  auto keyring = keyring_for();
  const std::string jwt = "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJtZSJ9.the-real-signature";
  const std::string token =
      field(minted(keyring, R"({"token":")" + jwt + R"("})", "application/json", "/x"), "token");
  EXPECT_THAT(token, StartsWith("eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJtZSJ9.airlock_"));
  EXPECT_EQ(header_sent(keyring, "Authorization", "Bearer " + token), "Bearer " + jwt);
}

TEST(EarnedToken, ARefreshTokenIsSwappedInABodyOnlyWhereItCameFrom) {
  auto keyring = keyring_for();
  const std::string body =
      "refresh_token=" + field(minted(keyring, R"({"refresh_token":"real/one"})"), "refresh_token");
  const Exchange refresh(keyring, {.method = "POST", .target = "/oauth/token"}, body);
  EXPECT_EQ(refresh.sent_body, "refresh_token=real%2Fone");
  EXPECT_THAT(refresh.secrets.names(), ElementsAre("KEY"));
  EXPECT_EQ(Exchange(keyring, with_key("POST", "/gists"), body).sent_body, body);
}

TEST(Cookies, AreSealedAndHeldToTheirNameAndTheirSecretsRules) {
  auto keyring = keyring_for("a.test/app/**");
  const std::string session =
      cookie_set(keyring, "sid=real-session; HttpOnly", with_key("GET", "/app/login"));
  const std::string visitor = cookie_set(keyring, "lang=en", {.method = "GET", .target = "/"});
  EXPECT_THAT(session, StartsWith("sid=airlock_"));
  auto later = keyring_for("a.test/app/**");
  EXPECT_EQ(header_sent(later, "Cookie", session + "; " + visitor, "/app/x"), "sid=real-session; lang=en");
  EXPECT_EQ(header_sent(later, "Cookie", session + "; " + visitor, "/admin"), "lang=en");
  EXPECT_EQ(Exchange(later, with_key()).receive({.status = 200}, "real-session, en").body,
            "airlock_" + session.substr(12, 4) + ", en");
  EXPECT_EQ(header_sent(later, "Cookie", "note" + session.substr(3), "/app/x"), "");
  auto with_new_rules = keyring_for("a.test", "new key");
  EXPECT_EQ(header_sent(with_new_rules, "Cookie", session), "");
  for (const std::string& cookie :
       {session + "; sid=mine", std::string("csrf=a, sid=mine"), std::string("bare")})
    EXPECT_THAT(header_sent(later, "Cookie", cookie, "/app/x"), HasSubstr("this host did not set")) << cookie;
}

TEST(Cookies, ThatScriptsMustReadOrThatDeleteStayAsTheyAre) {
  auto keyring = keyring_for();
  EXPECT_EQ(cookie_set(keyring, "csrftoken=abc123; Path=/"), "csrftoken=abc123");
  EXPECT_EQ(header_sent(keyring, "Cookie", "csrftoken=abc123"), "csrftoken=abc123");
  EXPECT_EQ(cookie_set(keyring, "sid=; Max-Age=0"), "sid=");
}

}  // namespace
}  // namespace airlock::test
