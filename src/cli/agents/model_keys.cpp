#include "cli/agents/model_keys.h"

#include <set>

#include "base/os/process.h"
#include "cli/ui/output.h"
#include "cli/ui/terminal.h"

namespace airlock::cli::agents {
namespace {

std::string command_to_store(const ModelKey& key) {
  std::string command = "airlock secret set " + key.env;
  for (const auto& rule : key.for_) command += " --for " + shell_quote(rule.str());
  return command;
}

std::string hosts_of(const ModelKey& key) { return join(texts_of(key.for_), ", "); }

void store(const client::Client& client, const ModelKey& key, std::string_view value) {
  try {
    client.call(api::kSetSecret(key.env), {.value = std::string(trim(value)), .rules = key.for_});
  } catch (const Error& error) {
    fail(error.code(), "cannot store {}: {}\nan admin of the project can store it with: {}", key.env,
         error.what(), command_to_store(key));
  }
  print_notice(fmt::format("stored the secret {}, for {} alone; the sandbox gets only a placeholder", key.env,
                           hosts_of(key)));
}

bool may_store_from_environment(const client::Client& client, const ModelKey& key) {
  // A remote daemon may be a team's, whose other members could then use the key.
  if (!can_ask()) return client.is_local();
  const std::string where =
      client.is_local() ? "on this machine" : "for the whole project at " + client.url();
  return confirm(fmt::format("Store your {} {}, to be sent only to {}?", key.env, where, hosts_of(key)),
                 Answer::yes);
}

const ModelKey& store_one(const client::Client& client, const Definition& agent) {
  for (const ModelKey& key : agent.keys) {
    const auto value = environment_variable(key.env.c_str());
    if (!value || !may_store_from_environment(client, key)) continue;
    store(client, key, *value);
    return key;
  }
  Strings commands;
  for (const ModelKey& key : agent.keys) {
    const std::string value =
        can_ask()
            ? read_hidden_value(fmt::format("Paste your {}, or press Enter if you have none: ", key.env))
            : "";
    if (!value.empty()) {
      store(client, key, value);
      return key;
    }
    commands.push_back(command_to_store(key));
  }
  fail(Code::secret_not_found, "{} needs an API key: {}store one with\n{}", agent.name,
       client.is_local() ? fmt::format("set {} and run this again, or ", agent.keys[0].env) : "",
       join(commands, "\nor "));
}

}  // namespace

std::vector<policy::BindingSpec> provide_model_keys(const client::Client& client, const Definition& agent,
                                                    const std::vector<policy::BindingSpec>& bound) {
  std::set<std::string> stored;
  for (const auto& secret : client.list(api::kListSecrets())) stored.insert(text_of(secret, "name"));
  std::vector<policy::BindingSpec> bindings;
  for (const ModelKey& key : agent.keys) {
    const auto provides_key = [&](const auto& binding) {
      return binding.env.value_or(binding.name) == key.env && stored.contains(binding.name);
    };
    if (std::ranges::any_of(bound, provides_key)) return {};
    if (stored.contains(key.env)) bindings.push_back({key.env});
  }
  if (bindings.empty() && !agent.keys.empty()) bindings.push_back({store_one(client, agent).env});
  return bindings;
}

}  // namespace airlock::cli::agents
