#include "policy/credentials/kinds.h"

#include "base/clock.h"
#include "base/units.h"
#include "net/x509.h"
#include "policy/document.h"
#include "policy/request.h"

namespace airlock::policy {
namespace {

constexpr size_t kMaxValueBytes = 32 * kKiB;
constexpr size_t kMaxCredentialFileBytes = 64 * kKiB;
constexpr auto kSecretKinds = std::to_array({SecretKind::token, SecretKind::aws, SecretKind::oauth,
                                             SecretKind::github_app, SecretKind::gcp, SecretKind::postgres});

[[noreturn]] void bad_field(const std::string& name, std::string_view problem) {
  throw FieldError(name, fmt::format("field '{}' {}", name, problem));
}

void require_one_line(const std::string& name, const std::string& value) {
  if (has_control(value)) bad_field(name, "has a line break or another control character");
}

void require_text(const std::string& name, const std::string& value) {
  if (value.empty()) bad_field(name, "is missing");
  require_one_line(name, value);
}

void require_word(const std::string& name, const std::string& value, std::string_view punctuation) {
  require_text(name, value);
  if (!is_word(value, punctuation)) bad_field(name, "has a character that it cannot have");
}

void require_https(const std::string& name, const std::string& url) {
  require_text(name, url);
  const auto request = Request::for_url(url);
  if (!request || !request->tls) bad_field(name, "must be an https:// URL with a host name");
}

void require_rsa_key(const std::string& pem) {
  if (pem.empty()) bad_field("private_key", "is missing");
  try {
    if (PrivateKey::from_pem(pem).is_rsa()) return;
  } catch (const Error&) {
    bad_field("private_key", "must be a whole PEM file, with no passphrase");
  }
  bad_field("private_key", "must be an RSA key");
}

void rename_field(json::object& fields, std::string_view from, std::string_view to) {
  if (!fields.contains(from) || fields.contains(to)) return;
  json::value moved = std::move(fields.at(from));
  fields.erase(from);
  fields[to] = std::move(moved);
}

AwsKeys read_aws(json::object fields) {
  // The replies of `aws sts assume-role` and `aws iam create-access-key` wrap the keys.
  for (const char* wrapper : {"Credentials", "AccessKey"}) {
    if (fields.contains(wrapper) && fields.at(wrapper).is_object())
      fields = json::object(fields.at(wrapper).get_object());
  }
  const bool is_from_aws = fields.contains("AccessKeyId");
  if (fields.contains("Version") && fields.at("Version") != 1) bad_field("Version", "must be 1");
  if (is_from_aws && !fields.contains("SecretAccessKey")) bad_field("SecretAccessKey", "is missing");
  rename_field(fields, "AccessKeyId", "access_key_id");
  rename_field(fields, "SecretAccessKey", "secret_access_key");
  rename_field(fields, "SessionToken", "session_token");
  rename_field(fields, "Expiration", "expiration");
  auto keys = from_json<AwsKeys>(fields, is_from_aws ? UnknownFields::ignore : UnknownFields::refuse);
  require_word("access_key_id", keys.access_key_id, "-_.@+");
  require_text("secret_access_key", keys.secret_access_key);
  require_one_line("session_token", keys.session_token);
  try {
    if (keys.expiration) parse_time(*keys.expiration);
  } catch (const Error&) {
    bad_field("expiration", "must be a time such as 2030-01-31T12:00:00Z");
  }
  return keys;
}

OAuthClient read_oauth(json::object fields) {
  // A saved token reply, and the files of Google's libraries, have these too.
  for (const char* unused : {"access_token", "account", "expires_at", "expires_in", "expiry", "id_token",
                             "quota_project_id", "token", "token_type", "type", "universe_domain"})
    fields.erase(unused);
  rename_field(fields, "token_uri", "token_url");
  if (fields.contains("scopes")) {
    fields["scopes"] =
        join(from_json<std::vector<std::string>>(fields.at("scopes"), UnknownFields::refuse, "scopes"), " ");
    rename_field(fields, "scopes", "scope");
  }
  auto client = from_json<OAuthClient>(fields, UnknownFields::refuse);
  require_https("token_url", client.token_url);
  require_text("client_id", client.client_id);
  if (client.refresh_token.empty() && client.client_secret.empty())
    bad_field("refresh_token", "is missing, and so is 'client_secret': give one of them, or both");
  require_one_line("refresh_token", client.refresh_token);
  require_one_line("client_secret", client.client_secret);
  for (const auto& [name, value] : client.variables) {
    if (name.empty() || !is_word(name, "_") || has_control(value))
      bad_field("variables", "must map the names of variables to single lines");
  }
  return client;
}

GitHubApp read_github_app(json::object fields) {
  rename_field(fields, "client_id", "app_id");
  for (const char* name : {"app_id", "installation_id"}) {
    if (fields.contains(name) && fields.at(name).is_int64()) fields[name] = to_text(fields.at(name));
  }
  auto app = from_json<GitHubApp>(fields, UnknownFields::refuse);
  require_word("app_id", app.app_id, ".");
  require_word("installation_id", app.installation_id, "");
  require_rsa_key(app.private_key);
  // GitHub would otherwise give a token for all that the installation may do.
  if (app.repositories.empty()) bad_field("repositories", R"(must list at least one, such as ["app"])");
  if (app.permissions.empty())
    bad_field("permissions", R"(must have at least one, such as {"contents": "write"})");
  for (std::string& name : app.repositories) {
    // An installation has one owner, so GitHub takes only the name.
    name.erase(0, name.find('/') + 1);
    require_word("repositories", name, "-_.");
  }
  for (const auto& [name, level] : app.permissions) {
    if (!is_one_of(level, {"read", "write", "admin"}))
      bad_field("permissions", fmt::format("must give {} the level read, write or admin", quote(name)));
  }
  while (app.api_url.ends_with('/')) app.api_url.pop_back();
  require_https("api_url", app.token_url());
  return app;
}

GoogleServiceAccount read_gcp(json::object fields) {
  if (fields["type"] != "service_account")
    bad_field(
        "type",
        R"(must be "service_account", as in a service account's key file. A user's own login is of the kind oauth)");
  rename_field(fields, "scope", "scopes");
  auto account = from_json<GoogleServiceAccount>(fields, UnknownFields::ignore);
  require_word("client_email", account.client_email, "-_.@");
  require_rsa_key(account.private_key);
  if (!account.project_id.empty()) require_word("project_id", account.project_id, "-.:");
  require_https("token_uri", account.token_uri);
  if (account.scopes.empty()) bad_field("scopes", "must list at least one");
  return account;
}

PostgresLogin read_postgres(json::object fields) {
  rename_field(fields, "username", "user");
  rename_field(fields, "dbname", "database");
  auto login = from_json<PostgresLogin>(fields, UnknownFields::refuse);
  require_text("user", login.user);
  require_text("password", login.password);
  require_text("database", login.database);
  try {
    if (!login.ca_certificate.empty()) Certificate::from_pem(login.ca_certificate);
  } catch (const Error&) {
    bad_field("ca_certificate", "must be the text of a PEM file of certificates");
  }
  return login;
}

StoredCredential read_fields_of(SecretKind kind, json::object fields) {
  switch (kind) {
    case SecretKind::aws:
      return read_aws(std::move(fields));
    case SecretKind::oauth:
      return read_oauth(std::move(fields));
    case SecretKind::github_app:
      return read_github_app(std::move(fields));
    case SecretKind::gcp:
      return read_gcp(std::move(fields));
    default:
      return read_postgres(std::move(fields));
  }
}

StoredCredential read_credential_file(SecretKind kind, std::string_view text) {
  if (text.size() > kMaxCredentialFileBytes)
    fail(Code::invalid_request, "the secret's value is longer than 64 KiB");
  if (!trim(without_bom(text)).starts_with('{'))
    fail(Code::invalid_request, "the value of a secret of the kind {} must be a JSON object",
         kind_name(kind));
  const Document document("the secret's value", text);
  json::object fields;
  // Many tools write null for what they lack.
  for (const auto& [name, value] : document.value().as_object()) {
    if (!value.is_null()) fields[name] = value;
  }
  try {
    return read_fields_of(kind, std::move(fields));
  } catch (const FieldError& error) {
    fail(Code::invalid_request, "the secret's value is not of the kind {}: {}", kind_name(kind),
         error.what());
  }
}

}  // namespace

std::string kind_name(SecretKind kind) {
  std::string name(name_of(kind));
  std::ranges::replace(name, '_', '-');
  return name;
}

SecretKind parse_kind(std::string_view name) {
  std::vector<std::string> names;
  for (const SecretKind kind : kSecretKinds) {
    if (equal_ignoring_case(names.emplace_back(kind_name(kind)), name)) return kind;
  }
  fail(Code::invalid_request, "there is no kind of secret {}: choose one of {}", quote(name),
       join(names, ", "));
}

std::string GitHubApp::token_url() const {
  return fmt::format("{}/app/installations/{}/access_tokens", api_url, installation_id);
}

StoredCredential parse_credential(SecretKind kind, std::string_view text) {
  if (text.empty()) fail(Code::invalid_request, "the secret's value is empty");
  StoredCredential credential =
      kind == SecretKind::token ? ApiToken{std::string(text)} : read_credential_file(kind, text);
  if (to_stored_text(credential).size() > kMaxValueBytes)
    fail(Code::invalid_request, "the secret's value is longer than {} bytes", kMaxValueBytes);
  if (kind == SecretKind::token && has_control(text))
    fail(Code::invalid_request,
         "the secret's value has a line break or another control character, which no header can carry{}",
         text.starts_with('{') ? "; for a credential file, say what it is with --kind" : "");
  return credential;
}

std::string to_stored_text(const StoredCredential& credential) {
  return std::visit(
      []<class Kind>(const Kind& fields) {
        if constexpr (std::same_as<Kind, ApiToken>) {
          return fields.value;
        } else {
          return encode(fields);
        }
      },
      credential);
}

StoredCredential from_stored_text(SecretKind kind, std::string_view text) {
  switch (kind) {
    case SecretKind::aws:
      return decode<AwsKeys>(text);
    case SecretKind::oauth:
      return decode<OAuthClient>(text);
    case SecretKind::github_app:
      return decode<GitHubApp>(text);
    case SecretKind::gcp:
      return decode<GoogleServiceAccount>(text);
    case SecretKind::postgres:
      return decode<PostgresLogin>(text);
    case SecretKind::token:
      break;
  }
  return ApiToken{std::string(text)};
}

}  // namespace airlock::policy
