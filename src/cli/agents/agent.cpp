// `airlock agent`.
#include <unistd.h>

#include "cli/agents/agent_sandbox.h"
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
constexpr const char* kRunScript = "eval \"$AIRLOCK_AGENT\"";

Git open_repository(const Path& folder) {
  try {
    Git git(folder);
    if (git.run({"rev-parse", "--is-inside-work-tree"}) == "true") return git;
  } catch (const Error& error) {
    if (!contains(error.what(), "not a git repository")) throw;
  }
  fail(Code::invalid_request,
       "{} is not in a git repository, and an agent's work comes back as a branch: go to your project's "
       "folder, or run git init and git add here",
       quote(fs::weakly_canonical(fs::absolute(folder)).native()));
}

ExecOptions command_for(const agents::Definition& agent, const StringMap& env, const Strings& arguments) {
  ExecOptions command{.env = {fmt::format("{}={}", kScriptVariable, agent.run)},
                      .argv = {"sh", "-ec", kRunScript, agent.name}};
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  for (const auto& [name, value] : env) {
    if (std::ranges::count(agent.keys, name, &agents::ModelKey::env) > 0)
      fail(Code::invalid_request,
           "the agent could read {} if it were a plain variable: leave it out of --env and --env-file", name);
    command.env.push_back(fmt::format("{}={}", name, value));
  }
  return command;
}

std::optional<api::Command> find_agents_terminal(const client::Client& client, const std::string& sandbox) {
  std::optional<api::Command> newest;
  for (const auto& command : terminals_of(client, sandbox)) {
    if (command.argv.size() > 2 && command.argv[2] == kRunScript) newest = command;
  }
  return newest;
}

// The agent can do without the user's commits, and may be needed to mend the repository.
void try_to_push(const Git& git, const client::Client& client, const std::string& sandbox) {
  try {
    push_commits(git, client, sandbox, std::nullopt);
  } catch (const Error& error) {
    print_notice(fmt::format("cannot send your new commits in: {}", error.what()));
  }
}

void report_work(const Git& git, const client::Client& client, const api::Sandbox& sandbox) {
  const std::string name = sandbox.name.value_or(sandbox.id);
  OptionalString branch;
  try {
    branch = bring_back_new_work(git, client, sandbox);
  } catch (const Error& error) {
    fail(error.code(), "the agent's work is only in its sandbox: {}\nairlock pull {} tries again",
         error.what(), name);
  }
  if (!branch)
    return print_notice(fmt::format("the agent has made no new changes; its sandbox {} is kept", name));
  print_notice(fmt::format(
      "the agent's work is on the branch {0}, and its sandbox {1} is kept\n{2}\nto read it: git diff ...{0}",
      *branch, name, agents::describe_changes(git, *branch, "--stat=100,70,20")));
}

}  // namespace

int run_agent(const std::string& name, const CreateOptions& sandbox, const AgentOptions& options,
              const Strings& arguments) {
  const auto agent = agents::Definition::load(name);
  if (options.tries && arguments.empty())
    fail(Code::invalid_request,
         "tries run with no terminal, so give the agent its prompt after --, such as -- -p 'fix the tests'");
  const Git git = open_repository(sandbox.repo.value_or("."));
  ExecOptions command = command_for(agent, parse_env(sandbox.env, sandbox.env_files), arguments);
  command.tty = command.interactive =
      !options.tries && ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
  const auto settings = agents::accept_repository_settings(git.folder(), options.consent);

  const auto client = connect();
  const agents::AgentSandbox own(client, git, agent, settings, sandbox);
  auto existing = own.find();
  std::optional<api::Command> running;
  if (existing) {
    if (options.update) {
      own.provide_template(/*reinstall=*/true);
      print_notice(
          fmt::format("the sandbox keeps the version that it has: for the new one, first run airlock rm {}",
                      existing->name.value_or("")));
    }
    if (existing->state == SandboxState::dead) {
      print_notice("the sandbox had died, so it is booted from its disk");
      client.call(api::kResumeSandbox(existing->id), {.cold = true});
    }
    own.update(*existing);
    running = find_agents_terminal(client, existing->id);
    if (running && options.tries)
      fail(Code::wrong_state,
           "{0} is running in its sandbox, and would run in each fork too: return to it with airlock agent "
           "{0}, and end it first",
           name);
    if (!running) try_to_push(git, client, existing->id);
  }
  const api::Sandbox details = existing ? *existing : own.create(options.update);
  if (options.tries) return agents::run_tries(client, git, details, exec_body(command), options);

  const auto started = SteadyClock::now();
  const bool returns_to_terminal = running && command.tty && arguments.empty();
  const Outcome outcome =
      returns_to_terminal
          ? reattach(client, {details.id, running->id})
          : attach(client, details.id, command, command.tty ? OnHangup::detach : OnHangup::tell_command);
  report_work(git, client, details);
  // As a duration, since a remote daemon's clock may differ from ours.
  const std::string since = returns_to_terminal ? running->started_at.str()
                                                : fmt::format("{}ms", elapsed_since(started).count() + 100);
  agents::report_refusals(client, {details.id}, since, details.name.value_or(details.id));
  return conclude(outcome);
}

}  // namespace airlock::cli
