// The commands that let other people and programs in.
#include "cli/arguments/command_line.h"
#include "cli/session/connect.h"

namespace airlock::cli {

void CommandLine::add_project_commands() {
  CLI::App& project =
      *app_.add_subcommand("project", "Keep teams apart, each within a quota")->require_subcommand(1);
  with_quota(add(project, "create", "Make a project", [this] { create_project(name_, quota_); }));
  with_quota(add(project, "update", "Change a project's quota", [this] { update_project(name_, quota_); }));
  with_format(add(project, "ls", "List projects, with what they use", [this] { list_projects(format_); }));
  add(project, "inspect", "Describe a project, in JSON", [this] { inspect_project(name_); })
      .add_option("NAME", name_, "Its name")
      ->required();
  add(project, "rm", "Remove empty projects", [this] { return call_for_each(api::kRemoveProject, names_); })
      .add_option("NAME", names_, "Their names")
      ->required();

  CLI::App& key =
      *app_.add_subcommand("key", "Manage the API keys that TCP clients need")->require_subcommand(1);
  auto& create = add(key, "create", "Create an API key and print it; the key is shown only once",
                     [this] { create_key(key_); });
  add_single(create, "NAME,--name", "TEXT", key_.name, "A name that says what the key is for");
  add_single(create, "--role", "operator|admin|use|read", key_.role, "The key's role (use)");
  create.add_flag("--can-approve", key_.can_approve,
                  "Also let the key approve and deny waiting requests, as an admin may");
  add_single(create, "--ttl", "DURATION|never", key_.ttl, "How long until the key expires (never)");
  with_format(
      add(key, "ls", "List keys, of all projects unless one is named", [this] { list_keys(format_); }));
  add(key, "rm", "Revoke keys, and close their connections",
      [this] { return call_for_each(api::kRemoveKey, names_); })
      .add_option("KEY", names_, "Their ids or names")
      ->required();
}

void CommandLine::add_console_commands() {
  add(app_, "console", "Open the web console, with a link that signs one browser in", [this] {
    open_console(only_print_);
  }).add_flag("--print", only_print_, "Print the link, but start no browser");
  CLI::App& session =
      *app_.add_subcommand("session", "Manage the browsers that have signed in to the console")
           ->require_subcommand(1);
  with_format(add(session, "ls", "List sessions", [this] { list_sessions(format_); }));
  add(session, "rm", "Sign browsers out, and close their connections",
      [this] { return call_for_each(api::kRemoveSession, names_); })
      .add_option("SESSION", names_, "Their ids")
      ->required();
}

void CommandLine::add_client_commands() {
  auto& mcp = with_create_options(add(app_, "mcp",
                                      "Give a model sandboxes, as an MCP server on standard input and output",
                                      [this] { mcp::serve(create_, mcp_); }));
  with_default_user(mcp)
      .add_option("--max-sandboxes", mcp_.max_sandboxes,
                  "The most sandboxes that the model may have at once (8)")
      ->check(CLI::Range(1, 256));
  mcp.add_flag("--keep", mcp_.keep, "Keep the model's sandboxes and snapshots when the server exits");

  CLI::App& env =
      *app_.add_subcommand("env", "Print the environment variables that point other clients at this daemon")
           ->require_subcommand(1);
  auto& e2b = add(env, "e2b", "For E2B's SDKs: eval \"$(airlock env e2b)\"",
                  [this] { print_e2b_environment(role_, format_.json); });
  add_single(e2b, "--role", "admin|use|read", role_,
             "The role of the API key, if a new key is created; secrets need admin (use)");
  e2b.add_flag("--json", format_.json, "Print JSON");
  add(app_, "socket", "Start the local daemon if need be, and print the path of its socket", print_socket);
}

void CommandLine::add_agent_command() {
  auto& agent =
      add(app_, "agent", "Run a coding agent on this repository, and bring its work back as a branch",
          [this] { return run_agent(name_, create_, agent_, exec_.argv); });
  agent.add_option("AGENT", name_, "claude, codex, gemini, opencode, or one of your own")->required();
  agent.add_option("ARGS", exec_.argv, "The agent's own arguments, after --");
  agent
      .add_option("--tries", agent_.tries,
                  "Run the agent in this many forks, and bring back a branch from each")
      ->check(CLI::Range(1, 64));
  add_single(agent, "--check", "COMMAND", agent_.check,
             "A shell command that tells whether a try has succeeded");
  agent.get_option("--check")->needs("--tries");
  add_single(agent, "--consent", "CODE", agent_.consent,
             "Accept the repository's .airlock.toml, where there is no terminal to ask on");
  add_single(agent, "--login", "FILE", agent_.login_file,
             "Take over the login in this credentials file of the agent, and use it in place of an API key");
  add_single(agent, "--push", "SECRET", agent_.push_secret,
             "Let the agent fetch from the remote origin with this secret, and push only to agent/*");
  agent.add_flag("--update", agent_.update, "Install the agent afresh, for new sandboxes");
  with_default_user(with_create_options(agent), "user");
}

void CommandLine::add_ssh_commands() {
  auto& ssh = with_sandbox(add(app_, "ssh", "Run OpenSSH's client against a sandbox", [this] {
    if (!stdio_) return cli::ssh(sandbox_, exec_.argv);
    serve_ssh_on_stdio(sandbox_, value_);
    return 0;
  }));
  ssh.add_option("COMMAND", exec_.argv, "A command line for the sandbox's shell, after --");
  ssh.add_flag("--stdio", stdio_, "Be the SSH server on standard input and output, as a ProxyCommand");
  add_single(ssh, "--settings", "DIR", value_,
             "Use the host key and the daemon that ssh-config has saved there");
  ssh.get_option("--settings")->needs("--stdio");

  add(app_, "ssh-config", "Make ssh NAME.airlock work, for scp, rsync and editors too", [this] {
    configure_ssh(only_print_);
  }).add_flag("--print", only_print_, "Save and print the settings, but leave ~/.ssh/config alone");
}

}  // namespace airlock::cli
