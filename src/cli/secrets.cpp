#include "base/units.h"
#include "cli/connect.h"
#include "cli/output.h"
#include "cli/terminal.h"

namespace airlock::cli {

void set_secret(const std::string& name, const SecretOptions& options) {
  json::object body{{"rules", to_json(options.rules)},
                    {"headers", to_json(options.headers)},
                    {"query", to_json(options.query)},
                    {"inject", to_json(options.inject)},
                    {"allow_other_credentials", options.allow_other_credentials}};
  if (options.file) body["file"] = std::filesystem::absolute(*options.file).native();
  if (options.command) body["command"] = json::array{"/bin/sh", "-c", *options.command};
  if (options.ttl) body["ttl_ms"] = parse_duration(*options.ttl).count();
  if (!options.file && !options.command)
    body["value"] = read_hidden_value(fmt::format("Value of {}: ", printable(name)));
  connect().call("PUT", "/v1/secrets/" + percent_encode(name), body);
}

void list_secrets(const ListOptions& format) {
  print_list(connect().list("/v1/secrets"), format, {"NAME", "SOURCE", "UPDATED", "EXPIRES", "FOR"},
             [](const json::value& secret) -> Strings {
               return {text_of(secret, "name"), text_of(secret, "source"), text_of(secret, "updated_at"),
                       text_of(secret, "expires_at"), join(strings_of(secret, "rules"), "; ")};
             });
}

}  // namespace airlock::cli
