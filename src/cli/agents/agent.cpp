#include "cli/agents/agent.h"

#include <poll.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/units.h"
#include "cli/agents/agent_sandbox.h"
#include "cli/agents/login.h"
#include "cli/agents/summary.h"
#include "cli/agents/tries.h"
#include "cli/git/pull.h"
#include "cli/git/push.h"
#include "cli/session/attach.h"
#include "cli/session/connect.h"
#include "cli/session/variables.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// With the script in a variable, `airlock ps` and the audit log show the agent's name and arguments.
constexpr const char* kScriptVariable = "AIRLOCK_AGENT";
constexpr size_t kWordsBeforeArguments = 4;
constexpr const char* kRunScript = "eval \"$AIRLOCK_AGENT\"";

bool is_in_repository(const Path& folder) {
  return fs::exists(folder / ".git") ||
         (folder.has_relative_path() && is_in_repository(folder.parent_path()));
}

Git open_repository(const Path& given) {
  const Path folder = fs::weakly_canonical(fs::absolute(given));
  if (!is_in_repository(folder)) {
    fail(Code::invalid_request,
         "{} is not in a git repository, and an agent's work comes back as a branch: go to your project's "
         "folder, or run git init and git add here",
         quote(folder.native()));
  }
  return Git(folder);
}

// The guest's copy of the repository has the same remote.
std::string push_rule(const Git& git) {
  auto url = public_url(git.ask({"config", "remote.origin.url"}).value_or(""));
  if (!url || !url->starts_with("https://"))
    fail(Code::invalid_request, "--push needs a remote named origin, at an HTTPS or SSH address");
  url->erase(0, url->find("//") + 2);
  return fmt::format("GIT-FETCH,GIT-PUSH {}#agent/*", *url);
}

ExecOptions command_for(const agents::Definition& agent, const StringMap& env, const Strings& arguments) {
  ExecOptions command{.env = {fmt::format("{}={}", kScriptVariable, agent.run)},
                      .argv = {"sh", "-ec", kRunScript, agent.name}};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  for (const auto& [name, value] : env) {
    if (std::ranges::count(agent.keys, name, &agents::ModelKey::env) > 0 ||
        (agent.login && agent.login->env == name))
      fail(Code::invalid_request,
           "the agent could read {} if it were a plain variable: leave it out of --env and --env-file", name);
    command.env.push_back(fmt::format("{}={}", name, value));
  }
  return command;
}

// Each try gets all of our input. A pipe that stays silent is taken for none, since a script may never close
// it.
api::Exec with_whole_input(api::Exec command) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (std::exchange(command.open_stdin, false) && ::poll(&input, 1, 3000) > 0)
    command.stdin_base64 = to_base64(read_all(STDIN_FILENO, 512 * kKiB));
  return command;
}

// Throws if an agent is running that this command cannot return to, since two would overwrite each other's
// work.
std::optional<api::Command> find_agent_to_return_to(const client::Client& client, const api::Sandbox& sandbox,
                                                    const ExecOptions& command) {
  const auto commands = running_commands(client, sandbox.id);
  const auto running = std::ranges::find_if(commands, agents::is_agent);
  if (running == commands.end()) return std::nullopt;
  const bool has_no_arguments = command.argv.size() == kWordsBeforeArguments;
  if (running->tty && command.tty && (has_no_arguments || running->argv == command.argv)) return *running;
  fail(Code::wrong_state,
       "the agent is still running in its sandbox: {0} {1} {2} returns to it, airlock kill {1} {2} ends it, "
       "and --name gives another agent a sandbox of its own",
       running->tty ? "airlock attach" : "airlock logs -f", sandbox.name.value_or(sandbox.id),
       printable(running->id));
}

// The agent can do without the user's commits, and may be needed to mend the repository.
void try_to_push(const Git& git, const client::Client& client, const std::string& sandbox) {
  try {
    catch_up_with_host(git, client, sandbox);
  } catch (const Error& error) {
    print_notice(fmt::format("cannot send your new commits in: {}", error.what()));
  }
}

void report_work(const Git& git, const client::Client& client, const api::Sandbox& sandbox) {
  const std::string name = sandbox.name.value_or(sandbox.id);
  SavedWork work;
  try {
    work = bring_back_new_work(git, client, sandbox);
  } catch (const Error& error) {
    fail(error.code(), "the agent's work is only in its sandbox: {}\nairlock pull {} tries again",
         error.what(), name);
  }
  if (const auto& branch = work.branch) {
    const bool has_common_commit = git.ask({"merge-base", "HEAD", "refs/heads/" + *branch}).has_value();
    print_notice(fmt::format(
        "the agent's work is on the branch {0}, and its sandbox {1} is kept\n{2}\nto read it: git {3}{0}",
        *branch, name, agents::describe_changes(git, *branch, "--stat=100,70,20"),
        has_common_commit ? "diff ..." : "log -p "));
  } else if (work.left.empty()) {
    print_notice(fmt::format("the agent has made no new changes; its sandbox {} is kept", name));
  }
  if (!work.left.empty())
    print_notice(fmt::format("some work is only in the sandbox, where airlock shell {} finds it: {}", name,
                             list_briefly(work.left)));
}

}  // namespace

bool agents::is_agent(const api::Command& command) {
  return command.argv.size() >= kWordsBeforeArguments && command.argv[2] == kRunScript;
}

int run_agent(const std::string& name, CreateOptions sandbox_options, const AgentOptions& options,
              const Strings& arguments) {
  // A file of variables may be a pipe, which can be read only once.
  const StringMap variables =
      parse_env(std::exchange(sandbox_options.own.env, {}), std::exchange(sandbox_options.own.env_files, {}));
  for (const auto& [variable, value] : variables)
    sandbox_options.own.env.push_back(fmt::format("{}={}", variable, value));
  const auto agent = agents::Definition::load(name);
  if (options.tries && arguments.empty())
    fail(Code::invalid_request,
         "tries run with no terminal, so give the agent its prompt after --, such as -- -p 'fix the tests'");
  const Git git = open_repository(sandbox_options.repo.value_or("."));
  ExecOptions command = command_for(agent, variables, arguments);
  command.tty = command.interactive =
      !options.tries && ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
  const auto settings = agents::accept_repository_settings(git.folder(), options.consent);

  const auto client = connect();
  CreateOptions create_options = sandbox_options;
  if (options.push_secret) create_options.own.secrets.push_back(*options.push_secret + "@" + push_rule(git));
  const agents::AgentSandbox agent_sandbox(client, git, agent, settings, create_options);
  const auto existing = agent_sandbox.find();
  if (options.login_file) {
    agents::store_login(client, agent, *options.login_file);
    if (existing &&
        std::ranges::count(existing->secrets, agent.login.value().env, &api::BoundSecret::name) == 0)
      print_notice(
          fmt::format("the sandbox keeps the key that it has: to use the login, first run airlock rm {}",
                      existing->name.value_or(existing->id)));
  }
  std::optional<api::Command> running;
  if (existing) {
    // Before a wake, so that the agent never runs under rules that have been taken away.
    agent_sandbox.update(*existing, options.update);
    if (existing->state == SandboxState::dead) {
      print_notice("the sandbox had died, so it is booted from its disk");
      client.call(api::kResumeSandbox(existing->id), {.cold = true});
    }
    running = find_agent_to_return_to(client, *existing, command);
    if (!running) try_to_push(git, client, existing->id);
  }
  const api::Sandbox sandbox = existing ? *existing : agent_sandbox.create(options.update);
  if (options.tries)
    return agents::run_tries(client, git, sandbox, with_whole_input(exec_body(command)), options);

  const auto started = SteadyClock::now();
  const Outcome outcome =
      running ? reattach(client, {sandbox.id, running->id})
              : attach(client, sandbox.id, command, command.tty ? OnHangup::detach : OnHangup::tell_command);
  report_work(git, client, sandbox);
  // As a duration, since a remote daemon's clock may differ from ours.
  const std::string since =
      running ? running->started_at.str() : fmt::format("{}ms", elapsed_since(started).count() + 100);
  agents::report_refusals(client, {sandbox.id}, since, sandbox.name.value_or(sandbox.id));
  return conclude(outcome);
}

}  // namespace airlock::cli
