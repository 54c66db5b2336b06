#include "net/x509.h"
#include "policy/protocols/token_minting.h"
#include "support.h"

namespace airlock::test {
namespace {

using policy::SecretKind;

TEST(SecretKinds, AMalformedValueIsRefusedWithItsFieldAndNothingOfItsText) {
  const std::string app = R"({"app_id": 1, "installation_id": 2, "private_key": )";
  const std::vector<std::tuple<SecretKind, std::string, std::string>> cases{
      {SecretKind::aws, "HIDDEN", "must be a JSON object"},
      {SecretKind::aws, R"({"access_key_id": "A"})", "field 'secret_access_key' is missing"},
      {SecretKind::aws, R"({"access_key_id": "A", "secret_key": "HIDDEN"})", "'secret_key'"},
      {SecretKind::aws, R"({"Version": 2, "AccessKeyId": "A", "SecretAccessKey": "HIDDEN"})",
       "field 'Version'"},
      {SecretKind::aws, R"({"AccessKeyId": "A", "SecretAccessKey": "B", "Expiration": "HIDDEN"})",
       "field 'expiration'"},
      {SecretKind::aws, "{\n\"access_key_id\": HIDDEN}", ":2: malformed JSON"},
      {SecretKind::oauth, R"({"token_url": "https://a.test/t", "client_id": "c"})",
       "field 'refresh_token' is missing"},
      {SecretKind::oauth, R"({"token_url": "https://u:HIDDEN@a.test/t"})", "field 'token_url'"},
      {SecretKind::github_app, app + R"("HIDDEN"})", "field 'private_key' must be a whole PEM"},
      {SecretKind::github_app, app + encode(PrivateKey::generate().pem()) + "}", "must be an RSA key"},
      {SecretKind::gcp, R"({"type": "authorized_user", "refresh_token": "HIDDEN"})", "of the kind oauth"},
      {SecretKind::postgres, R"({"user": "u", "password": "HIDDEN\n", "database": "d"})", "field 'password'"},
      {SecretKind::postgres, R"({"user": "u", "password": "p", "database": "d", "ca_certificate": "a.pem"})",
       "field 'ca_certificate'"},
      {SecretKind::token, "{\n\"a\": \"HIDDEN\"}", "--kind"}};
  for (const auto& [kind, text, complaint] : cases)
    EXPECT_THAT(error_of([&] { policy::parse_credential(kind, text); }),
                testing::AllOf(HasSubstr(complaint), testing::Not(HasSubstr("HIDDEN"))));
}

TEST(SecretKinds, AwsKeysAreReadAsAwsToolsWriteThem) {
  for (const char* text :
       {"\xef\xbb\xbf{\"access_key_id\": \"A\",\r\n \"secret_access_key\": \"B\", \"session_token\": "
        "null}\r\n",
        R"({"Version": 1, "AccessKeyId": "A", "SecretAccessKey": "B", "AccountId": "1"})",
        R"({"AccessKey": {"AccessKeyId": "A", "SecretAccessKey": "B", "Status": "Active"}})"})
    EXPECT_EQ(policy::to_stored_text(policy::parse_credential(SecretKind::aws, text)),
              encode(policy::AwsKeys{"A", "B"}));
}

TEST(TokenReply, SaysWhatToStoreAndWhetherToTryAgain) {
  const policy::OAuthClient client{.refresh_token = "the-old-refresh-token"};
  const auto read = [&](int status, std::string_view body) {
    return policy::read_token_reply(client, status, body, 1000);
  };
  EXPECT_EQ(read(200, R"({"access_token": "a", "expires_in": "60"})").expires_at, 61'000);
  EXPECT_EQ(read(200, R"({"access_token": "a"})").expires_at, 3'601'000);

  const auto broken = read(200, R"({"access_token": "a\r\nX: y", "refresh_token": "new"})");
  EXPECT_EQ(
      std::tuple(broken.access_token, std::get<policy::OAuthClient>(broken.rotated.value()).refresh_token),
      std::tuple("", "new"));

  EXPECT_TRUE(read(200, R"({"error": "bad_refresh_token"})").is_rejected);
  EXPECT_TRUE(read(401, R"({"error": {"code": "refresh_token_reused"}})").is_rejected);
  EXPECT_TRUE(read(403, R"({"error": "invalid_grant"})").is_rejected);
  EXPECT_FALSE(read(200, R"({"error": "internal_error"})").is_rejected);
  EXPECT_FALSE(read(503, R"({"error": "invalid_grant"})").is_rejected);
  EXPECT_FALSE(read(400, "<html>a proxy's page</html>").is_rejected);
  EXPECT_THAT(read(400, R"({"error": "invalid_grant", "error_description": "bad: old-refresh-tok"})").problem,
              testing::Not(HasSubstr("old-refresh")));
}

}  // namespace
}  // namespace airlock::test
