#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"
#include "cli/ui/terminal.h"

namespace airlock::cli {

namespace {

// Empty if there is no such secret.
std::optional<json::object> settings_of(const client::Client& client, const std::string& name) {
  for (const auto& secret : client.list(api::kListSecrets())) {
    if (text_of(secret, "name") != name) continue;
    json::object settings = secret.as_object();
    for (const char* field : {"updated_at", "expires_at", "problem", "kind"}) settings.erase(field);
    if (settings["source"] == "value") settings.erase("source");
    return settings;
  }
  return std::nullopt;
}

}  // namespace

void set_secret(const std::string& name, const SecretOptions& options) {
  const auto client = connect();
  const auto before = settings_of(client, name);
  if (!before && options.rules.empty())
    fail(Code::invalid_request, "there is no secret {} yet: say where it may go, with --for", quote(name));
  api::SetSecret body{.inject = options.inject};
  if (options.kind) body.kind = policy::kind_name(policy::parse_kind(*options.kind));
  if (!options.rules.empty()) body.rules = parse_option<policy::Rules>("--for", options.rules);
  if (!options.headers.empty()) body.headers = options.headers;
  if (!options.query.empty()) body.query = options.query;
  if (options.allow_other_credentials) body.allow_other_credentials = true;

  if (options.file) body.file = std::filesystem::absolute(*options.file).native();
  if (options.command) body.command = {"/bin/sh", "-c", *options.command};
  if (options.ttl) body.ttl_ms = parse_duration(*options.ttl).count();
  if (!options.file && !options.command)
    body.value = read_hidden_value(fmt::format("Value of {}: ", printable(name)));
  const json::value after = client.open(api::kSetSecret(name), body).read_json();
  if (before) report_dropped(*before, after);
}

void list_secrets(const ListOptions& format) {
  const json::array secrets = connect().list(api::kListSecrets());
  print_list<api::Secret>(secrets, format, {"NAME", "KIND", "SOURCE", "UPDATED", "EXPIRES", "FOR"},
                          [](const auto& secret) -> Strings {
                            return {secret.name,
                                    secret.kind,
                                    secret.source.str(),
                                    secret.updated_at.str(),
                                    text_of(secret.expires_at),
                                    join(texts_of(secret.rules), "; ")};
                          });
  for (const auto& item : secrets) {
    const auto secret = client::parse_reply<api::Secret>(item);
    if (secret.problem)
      print_notice(fmt::format("the secret {} cannot be renewed: {}", secret.name, *secret.problem));
  }
}

}  // namespace airlock::cli
