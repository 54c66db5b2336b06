#include "cli/agents/login.h"

#include "base/os/files.h"
#include "base/units.h"
#include "cli/ui/output.h"
#include "policy/document.h"

namespace airlock::cli::agents {
namespace {

std::string text_at(const policy::Document& login, const std::string& pointer) {
  boost::system::error_code missing;
  const json::value* found = login.value().find_pointer(pointer, missing);
  if (found == nullptr || !found->is_string() || found->get_string().empty())
    login.refuse("", fmt::format("it has no field {}, so it is not a login of this agent", pointer));
  return std::string(found->get_string());
}

// An agent reads the claims of a JWT, which is no credential without its signature.
std::string without_signature(const std::string& value) {
  const bool is_jwt = value.starts_with("eyJ") && std::ranges::count(value, '.') == 2;
  return is_jwt ? value.substr(0, value.rfind('.')) + ".airlock" : value;
}

}  // namespace

void store_login(const client::Client& client, const Definition& agent, const Path& file) {
  if (!agent.login)
    fail(Code::invalid_request, "Airlock cannot use a login of {}: give it an API key", agent.name);
  const Login& login = *agent.login;
  const policy::Document saved(file, read_file(file, kMiB));
  json::object value = to_json(login.oauth).as_object();
  value["refresh_token"] = text_at(saved, login.refresh_token);
  StringMap variables;
  for (const auto& [name, pointer] : login.variables)
    variables[name] = without_signature(text_at(saved, pointer));
  value["variables"] = to_json(variables);
  client.call(api::kSetSecret(login.env), {.value = to_text(value), .rules = login.for_, .kind = "oauth"});
  print_notice(fmt::format(
      "stored the login as the secret {}, which the daemon now renews; do not use {} any more, since a "
      "login that has two holders is logged out",
      login.env, quote(file.native())));
}

}  // namespace airlock::cli::agents
