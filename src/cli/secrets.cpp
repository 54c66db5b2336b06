// Secrets and API keys.
#include <unistd.h>

#include "base/units.h"
#include "cli/connect.h"
#include "cli/output.h"
#include "cli/terminal.h"

namespace airlock::cli {
namespace {

// `echo`, editors and Windows all add to a token what was never part of it.
std::string read_value(const std::string& name) {
  std::string value;
  if (::isatty(STDIN_FILENO) == 0) {
    value = read_all(STDIN_FILENO, size_t{1} << 20);
  } else {
    const TerminalMode hidden(TerminalMode::no_echo);
    write_all(STDERR_FILENO, fmt::format("Value of {}: ", printable(name)));
    value.resize(4096);
    value.resize(read_some(STDIN_FILENO, value));
    write_all(STDERR_FILENO, "\n");
  }
  if (value.starts_with("\xff\xfe") || value.starts_with("\xfe\xff"))
    fail(Code::invalid_request, "the value is UTF-16: save it as UTF-8");
  return std::string(trim(without_bom(value)));
}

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
  if (!options.file && !options.command) body["value"] = read_value(name);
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
