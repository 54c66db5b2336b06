// The kinds of secret, and what is stored for each. Only the daemon holds these. A gateway gets a Credential,
// which has no refresh token and no private key.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"

namespace airlock::policy {

BOOST_DEFINE_FIXED_ENUM_CLASS(SecretKind, uint8_t, token, aws, oauth, github_app, gcp, postgres)

// As users write it, such as "github-app".
std::string kind_name(SecretKind kind);
// Throws invalid_request.
SecretKind parse_kind(std::string_view name);
// Whether the daemon trades what is stored for short-lived tokens.
constexpr bool is_minted(SecretKind kind) {
  return kind == SecretKind::oauth || kind == SecretKind::github_app || kind == SecretKind::gcp;
}

// A key that travels in a header as it is.
struct ApiToken {
  std::string value;
};

struct AwsKeys {
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;
  std::optional<std::string> expiration;  // RFC 3339.
};
BOOST_DESCRIBE_STRUCT(AwsKeys, (), (access_key_id, secret_access_key, session_token, expiration))

BOOST_DEFINE_FIXED_ENUM_CLASS(ClientAuth, uint8_t, body, basic)
BOOST_DEFINE_FIXED_ENUM_CLASS(RequestFormat, uint8_t, form, json)

// With no refresh token, it uses the grant for client credentials.
struct OAuthClient {
  std::string token_url;
  std::string client_id;
  std::string client_secret;
  std::string refresh_token;
  std::string scope;
  StringMap parameters;  // More fields of the token request, such as `audience`.
  ClientAuth client_auth = ClientAuth::body;
  RequestFormat request_format = RequestFormat::form;
  StringMap variables;  // What guests are told of the login, such as an account's id.
};
BOOST_DESCRIBE_STRUCT(OAuthClient, (),
                      (token_url, client_id, client_secret, refresh_token, scope, parameters, client_auth,
                       request_format, variables))

struct GitHubApp {
  std::string app_id;
  std::string installation_id;
  std::string private_key;
  std::vector<std::string> repositories;
  StringMap permissions;
  std::string api_url = "https://api.github.com";

  std::string token_url() const;
};
BOOST_DESCRIBE_STRUCT(GitHubApp, (),
                      (app_id, installation_id, private_key, repositories, permissions, api_url))

struct GoogleServiceAccount {
  std::string client_email;
  std::string private_key;
  std::string private_key_id;
  std::string project_id;
  std::string token_uri = "https://oauth2.googleapis.com/token";
  std::vector<std::string> scopes{"https://www.googleapis.com/auth/cloud-platform"};
};
BOOST_DESCRIBE_STRUCT(GoogleServiceAccount, (),
                      (client_email, private_key, private_key_id, project_id, token_uri, scopes))

struct PostgresLogin {
  std::string user;
  std::string password;
  std::string database;
  std::string ca_certificate;  // PEM. If it is given, the server is checked against this alone.
};
BOOST_DESCRIBE_STRUCT(PostgresLogin, (), (user, password, database, ca_certificate))

using StoredCredential =
    std::variant<ApiToken, AwsKeys, OAuthClient, GitHubApp, GoogleServiceAccount, PostgresLogin>;

// Reads a value as its user gives it. Throws invalid_request, which names the field that is wrong and repeats
// no value.
StoredCredential parse_credential(SecretKind kind, std::string_view text);

// The text that the vault keeps, and back.
std::string to_stored_text(const StoredCredential& credential);
StoredCredential from_stored_text(SecretKind kind, std::string_view text);

}  // namespace airlock::policy
