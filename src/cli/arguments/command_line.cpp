#include "cli/arguments/command_line.h"

#include <csignal>
#include <cstdlib>

#include "cli/arguments.h"
#include "cli/arguments/reference.h"
#include "cli/arguments/spelling.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// As with Docker: the commands that pass on another program's status keep the usual ones free for it.
constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;
constexpr int kUsage = 2;

// For --help, which prints each topic as a heading.
void group_commands_by_topic(CLI::App& program) {
  const std::vector<std::pair<std::string, Strings>> topics{
      {"Sandboxes", {"agent", "run", "create", "ls", "update", "inspect", "rm"}},
      {"Commands in a sandbox", {"exec", "shell", "attach", "ps", "logs", "kill", "ssh", "ssh-config"}},
      {"Files, ports and git", {"cp", "diff", "port", "pull", "push"}},
      {"Pausing, snapshots, templates and volumes",
       {"pause", "suspend", "resume", "fork", "rollback", "snapshot", "template", "volume"}},
      {"Network policy and secrets", {"audit", "policy", "approvals", "approve", "deny", "secret"}},
      {"Teams and other clients",
       {"console", "session", "ceiling", "project", "key", "usage", "webhook", "mcp", "env", "socket"}},
      {"The host",
       {"stats", "events", "df", "prune", "backup", "restore", "setup", "doctor", "serve", "stop"}},
      {"Many hosts", {"host", "cluster"}}};
  for (const auto& [topic, names] : topics) {
    for (const auto& name : names) program.get_subcommand(name)->group(topic);
  }
}

}  // namespace

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "airlock " AIRLOCK_VERSION);
  app_.require_subcommand(0, 1);
  add_agent_command();
  add_sandbox_commands();
  add_state_commands();
  add_snapshot_commands();
  add_template_commands();
  add_volume_commands();
  add_process_commands();
  add_ssh_commands();
  add_bridge_commands();
  add_policy_commands();
  add_approval_commands();
  add_secret_commands();
  add_project_commands();
  add_console_commands();
  add_client_commands();
  add_monitoring_commands();
  add_webhook_commands();
  // Those that follow are about the whole host.
  add_project_option(app_);
  add_storage_commands();
  add_host_commands();
  add_cluster_commands();
  group_commands_by_topic(app_);
}

void CommandLine::add_project_option(CLI::App& command) {
  // As a variable, so that it wins over one that is set.
  const auto choose = [](const std::string& name) { ::setenv("AIRLOCK_PROJECT", name.c_str(), 1); };
  command
      .add_option_function<std::string>("--project", choose,
                                        "The project to act in (AIRLOCK_PROJECT, or default)")
      ->type_name("NAME");
  for (CLI::App* inner : command.get_subcommands({})) add_project_option(*inner);
}

int CommandLine::run(int argc, char** argv) {
  const auto word = [&](int at) { return std::string_view(at < argc ? argv[at] : ""); };
  const std::string_view name = word(word(1) == "--project" ? 3 : word(1).starts_with("--project=") ? 2 : 1);
  const bool relays_status = is_one_of(name, {"run", "exec", "shell", "agent", "attach", "ssh"});
  try {
    // For the package's own files.
    if (name == "__manual") return print_manual(app_);
    if (name == "__complete") return print_completions(app_, {argv + 2, argv + argc});
    if (name == "__tunnel" && argc == 4) return join_socket_to_port(argv[2], argv[3]);
    // What follows "--" is another program's. CLI11 would read brackets in it as lists.
    char** const separator = relays_status && name != "attach"
                                 ? std::find(argv, argv + argc, std::string_view("--"))
                                 : argv + argc;
    app_.parse(static_cast<int>(separator - argv), argv);
    if (separator != argv + argc) {
      if (!exec_.argv.empty()) fail(Code::invalid_request, "unexpected {} before --", quote(exec_.argv[0]));
      exec_.argv.assign(separator + 1, argv + argc);
    }
    if (action_) return action_();
    std::cerr << app_.help();
    return kUsage;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app_.exit(error);
    print_notice(explain_unknown_word(app_, {argv + 1, argv + argc})
                     .value_or(std::string(error.what()) + "; see --help"));
    return relays_status ? kOwnFailure : kUsage;
  } catch (const std::exception&) {
    const Error error = as_error(std::current_exception());
    // Whoever was reading our output has had enough.
    if (error.system_error() == EPIPE) return 128 + SIGPIPE;
    print_notice(error.what());
    if (error.code() == Code::program_not_found) return kNotFound;
    if (error.code() == Code::program_not_executable) return kCannotRun;
    return relays_status ? kOwnFailure : 1;
  }
}

int run_command_line(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace airlock::cli
