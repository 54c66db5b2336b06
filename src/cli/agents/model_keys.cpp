#include "cli/agents/model_keys.h"

#include <map>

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

// The secret may have been stored for more hosts than this agent needs, or for fewer paths.
policy::BindingSpec bind_stored(const ModelKey& key, const policy::Rules& stored_for) {
  policy::BindingSpec binding{key.env};
  for (const auto& [narrow, wide] : {std::tie(key.for_, stored_for), std::tie(stored_for, key.for_)}) {
    for (const auto& rule : narrow) {
      if (policy::any_covers(wide, rule)) policy::add_rules(binding.rules, {rule});
    }
  }
  if (binding.rules.empty())
    fail(Code::invalid_request, "the stored secret {} is not for {}: store it again with\n{}", key.env,
         hosts_of(key), command_to_store(key));
  if (environment_variable(key.env.c_str()))
    print_notice(fmt::format(
        "using the stored secret {0}, and not your variable; airlock secret set {0} replaces its value",
        key.env));
  return binding;
}

}  // namespace

std::vector<policy::BindingSpec> provide_model_keys(const client::Client& client, const Definition& agent,
                                                    const std::vector<policy::BindingSpec>& bound) {
  std::map<std::string, policy::Rules> stored;
  const std::string login = agent.login ? agent.login->env : "";
  bool has_working_login = false;
  for (const auto& item : client.list(api::kListSecrets())) {
    const auto secret = client::parse_reply<api::Secret>(item);
    stored[secret.name] = client::parse_reply<policy::Rules>(item.at("rules"));
    if (secret.name != login) continue;
    if (secret.problem)
      print_notice(fmt::format("the login {} cannot be renewed: {}", login, *secret.problem));
    has_working_login = !secret.problem || secret.expires_at.value_or(api::Time()).ms > now_ms();
  }
  for (const auto& binding : bound) {
    const std::string env = binding.env.value_or(binding.name);
    if (stored.contains(binding.name) &&
        (env == login || std::ranges::count(agent.keys, env, &ModelKey::env) > 0))
      return {};
  }
  if (agent.login && has_working_login) return {bind_stored({login, agent.login->for_}, stored.at(login))};
  std::vector<policy::BindingSpec> bindings;
  for (const ModelKey& key : agent.keys) {
    if (stored.contains(key.env)) bindings.push_back(bind_stored(key, stored.at(key.env)));
  }
  if (bindings.empty() && !agent.keys.empty()) {
    const ModelKey& key = store_one(client, agent);
    bindings.push_back({.name = key.env, .rules = key.for_});
  }
  return bindings;
}

}  // namespace airlock::cli::agents
