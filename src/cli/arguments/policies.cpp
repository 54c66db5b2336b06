// The commands for what sandboxes may reach and use.
#include "cli/arguments/command_line.h"
#include "cli/session/connect.h"

namespace airlock::cli {

void CommandLine::add_policy_commands() {
  CLI::App& policy =
      *app_.add_subcommand("policy", "Show and change what sandboxes may reach")->require_subcommand(1);
  auto& show = with_sandbox(add(policy, "show", "Print a sandbox's policy, as a policy file",
                                [this] { show_policy(sandbox_, saved_, format_.json); }));
  show.add_flag("--saved", saved_, "Treat SANDBOX as the name of a saved policy");
  auto& set =
      with_policy(with_sandbox(add(policy, "set", "Replace a sandbox's policy, also for its open connections",
                                   [this] { set_policy(sandbox_, sandbox_options_, add_); })),
                  true);
  set.add_flag("--add", add_, "Add to the sandbox's policy instead of replacing it");
  auto& explain =
      with_sandbox(add(policy, "explain", "Show how the policy would treat a request, without sending it",
                       [this] { explain_policy(sandbox_, names_, format_.json); }));
  explain.add_option("REQUEST", names_, "[METHOD] URL")->required()->expected(1, 2);
  auto& suggest = with_sandbox(add(policy, "suggest", "Make a tight policy file from a sandbox's traffic",
                                   [this] { suggest_policy(sandbox_, format_.json); }));
  for (CLI::App* command : {&show, &explain, &suggest})
    command->add_flag("--json", format_.json, "Print JSON");

  add(policy, "check", "Read a policy file, and print what it means", [this] { check_policy(name_); })
      .add_option("FILE", name_, "TOML or JSON; - is standard input")
      ->required();
  auto& save =
      add(policy, "save", "Store a policy under a name", [this] { save_policy(name_, sandbox_options_); });
  save.add_option("NAME", name_, "For --policy NAME")->required();
  for (CLI::App* command : {&set, &with_policy(save, /*file_argument=*/true)})
    command->add_flag("--no-network", sandbox_options_.no_network,
                      "Allow nothing, if no other option is given");
  with_format(add(policy, "ls", "List saved policies", [this] { list_policies(format_); }));
  add(policy, "rm", "Remove saved policies", [this] { return call_for_each(api::kRemovePolicy, names_); })
      .add_option("NAME", names_, "Their names")
      ->required();

  CLI::App& ceiling =
      *app_.add_subcommand("ceiling", "Limit what any policy of a project can allow")->require_subcommand(1);
  add(ceiling, "show", "Print the ceiling, as a policy file", [this] {
    show_ceiling(format_.json);
  }).add_flag("--json", format_.json, "Print JSON");
  auto& limit = add(ceiling, "set", "Replace the ceiling, also for running sandboxes",
                    [this] { set_ceiling(sandbox_options_); });
  add_single(limit, "FILE", "FILE", sandbox_options_.policy, "A policy file without secrets or approvals");
  add_repeated(limit, "--allow", "RULE", sandbox_options_.allow,
               "Policies may allow this; '*' is any public host");
  add_repeated(limit, "--ask", "RULE", sandbox_options_.ask,
               "Policies may allow this too, but each request waits for an approval");
  add_repeated(limit, "--deny", "RULE", sandbox_options_.deny, "No policy may allow this");
  limit.add_flag("--allow-provider-tools", sandbox_options_.allow_provider_tools,
                 "Policies may allow a model provider's tools");
  limit.add_flag("--no-network", sandbox_options_.no_network, "Allow nothing, if no other option is given");
  add(ceiling, "rm", "Lift it", remove_ceiling);
}

void CommandLine::add_approval_commands() {
  auto& approvals = with_format(add(app_, "approvals", "Show the requests that wait for an approval",
                                    [this] { list_approvals(sandbox_, format_, follow_); }));
  approvals.add_option("SANDBOX", sandbox_, "Only those of this sandbox");
  approvals.add_flag("-f,--follow", follow_, "Keep running, and show each new request");
  auto& approve =
      add(app_, "approve", "Approve waiting requests", [this] { return cli::approve(names_, add_, value_); });
  approve.add_flag("--always", add_, "Also allow the same method and path from now on");
  add_single(approve, "--rule", "RULE", value_, "Also allow all that this matches from now on");
  auto& deny = add(app_, "deny", "Refuse waiting requests", [this] { return cli::deny(names_, value_); });
  add_single(deny, "--reason", "TEXT", value_, "The reason for refusing, which the guest is told");
  for (CLI::App* command : {&approve, &deny}) command->add_option("REQUEST", names_, "Their ids")->required();
}

void CommandLine::add_secret_commands() {
  CLI::App& secret =
      *app_.add_subcommand("secret", "Store keys that sandboxes can use but not read")->require_subcommand(1);
  auto& set = add(secret, "set", "Store a secret, with its value from standard input",
                  [this] { set_secret(name_, secret_); });
  set.add_option("NAME", name_, "The secret's name")->required();
  add_repeated(set, "--for", "RULE", secret_.rules,
               "Where the value may ever be sent. Without --for, an existing secret keeps its settings");

  add_single(set, "--kind", "token|aws|oauth|github-app|gcp|postgres", secret_.kind,
             "What the value is. For all but a token, it is a JSON object (token)");
  add_repeated(set, "--header", "NAME", secret_.headers, "Another header that may carry the secret");
  add_repeated(set, "--query", "NAME", secret_.query, "A query parameter that may carry the secret");
  add_single(set, "--inject", "HEADER", secret_.inject,
             "Add this header to requests that lack it, as in 'Authorization: Bearer {}'");
  set.add_flag("--allow-other-credentials", secret_.allow_other_credentials,
               "Also let sandboxes send other credentials to the secret's hosts");
  add_single(set, "--from-file", "FILE", secret_.file,
             "Have the daemon read the value from this file, and follow changes");
  add_single(set, "--from-command", "COMMAND", secret_.command,
             "Have the daemon run this shell command to get each new value");
  add_single(set, "--ttl", "DURATION", secret_.ttl, "How long each value from the command is good for");
  set.get_option("--from-command")->excludes("--from-file");
  set.get_option("--ttl")->needs("--from-command");
  with_format(add(secret, "ls", "List secrets, without their values", [this] { list_secrets(format_); }));
  add(secret, "rm", "Remove secrets", [this] { return call_for_each(api::kRemoveSecret, names_); })
      .add_option("NAME", names_, "Their names")
      ->required();
}

}  // namespace airlock::cli
