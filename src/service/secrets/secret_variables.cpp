#include "service/secrets/secret_variables.h"

#include "policy/protocols/token_service.h"

namespace airlock::service {
namespace {

constexpr const char* kPlaceholderMark = "{}";

StringMap postgres_variables(const policy::PostgresLogin& login, const std::string& env,
                             const policy::Rule& server) {
  const std::string host = server.exact_host().value().str();
  const std::string port = std::to_string(server.port().value());
  StringMap variables{{"PGHOST", host},
                      {"PGPORT", port},
                      {"PGUSER", login.user},
                      {"PGDATABASE", login.database},
                      {"PGPASSWORD", kPlaceholderMark}};
  variables.emplace(env, fmt::format("postgresql://{}:{}@{}:{}/{}", percent_encode(login.user),
                                     kPlaceholderMark, host, port, percent_encode(login.database)));
  return variables;
}

StringMap google_variables(const policy::GoogleServiceAccount& account) {
  // Each language's library reads another of these.
  const std::string host(policy::kGoogleMetadataHost);
  StringMap variables{{"GCE_METADATA_HOST", host},
                      {"GCE_METADATA_IP", host},
                      {"GCE_METADATA_ROOT", host},
                      {"CLOUDSDK_AUTH_ACCESS_TOKEN", kPlaceholderMark}};
  if (!account.project_id.empty()) variables["GOOGLE_CLOUD_PROJECT"] = account.project_id;
  return variables;
}

}  // namespace

StringMap variables_for(const policy::StoredCredential& credential, const std::string& env,
                        const policy::Rules& rules) {
  if (std::holds_alternative<policy::AwsKeys>(credential))
    return {{"AWS_ACCESS_KEY_ID", kPlaceholderMark}, {"AWS_SECRET_ACCESS_KEY", kPlaceholderMark}};
  if (const auto* login = std::get_if<policy::PostgresLogin>(&credential))
    return postgres_variables(*login, env, rules.at(0));
  if (const auto* account = std::get_if<policy::GoogleServiceAccount>(&credential))
    return google_variables(*account);
  if (const auto* client = std::get_if<policy::OAuthClient>(&credential)) return client->variables;
  return {};
}

StringMap environment_of(const std::vector<SecretBinding>& bindings) {
  StringMap own;
  StringMap added;
  for (const SecretBinding& binding : bindings) {
    StringMap variables = binding.variables;
    variables.emplace(binding.env, kPlaceholderMark);
    for (auto& [name, value] : variables) {
      replace_all(value, kPlaceholderMark, binding.placeholder);
      (name == binding.env ? own : added).emplace(name, value);
    }
  }
  own.merge(added);
  return own;
}

}  // namespace airlock::service
