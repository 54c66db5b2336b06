// Secrets and API keys.
#include "base/units.h"
#include "cli/connect.h"
#include "cli/output.h"
#include "cli/terminal.h"

namespace airlock::cli {
namespace {

int remove_each(std::string_view collection, const Strings& names) {
  const auto client = connect();
  return for_each_reporting(names, [&](const std::string& name) {
    client.call("DELETE", fmt::format("{}/{}", collection, percent_encode(name)));
  });
}

}  // namespace

void set_secret(const std::string& name, const SecretOptions& options) {
  json::object body{{"rules", to_json(options.rules)},
                    {"headers", to_json(options.headers)},
                    {"query", to_json(options.query)},
                    {"inject", to_json(options.inject)},
                    {"allow_other_credentials", options.allow_other_credentials}};
  if (options.file) body["file"] = std::filesystem::absolute(*options.file).native();
  if (options.command) body["command"] = json::array{"/bin/sh", "-c", *options.command};
  if (options.expires) body["lifetime_ms"] = parse_duration(*options.expires).count();
  if (!options.file && !options.command)
    body["value"] = read_hidden_value(fmt::format("Value of {}: ", printable(name)));
  connect().call("PUT", "/v1/secrets/" + percent_encode(name), body);
}

void list_secrets(const ListOptions& format) {
  print_list(connect().list("/v1/secrets"), format, {"NAME", "SOURCE", "UPDATED", "EXPIRES", "FOR"},
             [](const json::value& secret) -> Strings {
               return {text_of(secret, "name"), text_of(secret, "source"), text_of(secret, "updated_at"),
                       text_of(secret, "expires_at"),
                       join(from_json<Strings>(secret.at("rules"), UnknownFields::ignore), "; ")};
             });
}

int remove_secrets(const Strings& names) { return remove_each("/v1/secrets", names); }

void create_key(const OptionalString& name) {
  print_line(text_of(connect().call("POST", "/v1/keys", json::object{{"name", to_json(name)}}), "key"));
}

void list_keys(const ListOptions& format) {
  print_list(connect().list("/v1/keys"), format, {"ID", "NAME", "CREATED"},
             [](const json::value& key) -> Strings {
               return {text_of(key, "id"), text_of(key, "name"), text_of(key, "created_at")};
             });
}

int remove_keys(const Strings& keys) { return remove_each("/v1/keys", keys); }

}  // namespace airlock::cli
