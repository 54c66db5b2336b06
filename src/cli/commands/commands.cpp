#include <unistd.h>

#include "cli/agents/agent.h"
#include "cli/session/attach.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

std::string status_of(const api::ExitStatus& status) {
  if (!status.exit_code) return "running";
  if (status.timed_out) return "timed out";
  if (status.oom_killed) return "out of memory";
  return status.signal ? "killed by " + *status.signal : fmt::format("exited {}", *status.exit_code);
}

}  // namespace

int exec(const std::string& sandbox, const ExecOptions& options) {
  if (!options.detach) return conclude(attach(connect(), sandbox, options));
  const api::Exec body = exec_body(options);
  print_line(connect()
                 .with_header(api::kIdempotencyHeader, options.idempotency_key)
                 .call(api::kExec(sandbox), body)
                 .id);
  return 0;
}

int shell(const std::string& sandbox, ExecOptions options) {
  options.interactive = true;
  options.tty = ::isatty(STDIN_FILENO) != 0;
  options.argv = in_users_shell({"-l"});
  return exec(sandbox, options);
}

int attach_terminal(const std::string& sandbox, const OptionalString& command) {
  const auto client = connect();
  auto terminals = running_commands(client, sandbox);
  std::erase_if(terminals,
                [&](const api::Command& each) { return !each.tty || each.id != command.value_or(each.id); });
  if (terminals.empty() && command) {
    const bool has_ended = client.call(api::kGetCommand(sandbox, *command)).exit_code.has_value();
    fail(Code::wrong_state, "command {0} {1}: airlock logs -f {2} {0} prints its output", printable(*command),
         has_ended ? "has ended" : "has no terminal", printable(sandbox));
  }
  if (terminals.empty())
    fail(Code::wrong_state, "no command in {0} is running on a terminal: airlock shell {0} opens one",
         printable(sandbox));
  if (::isatty(STDIN_FILENO) == 0)
    fail(Code::invalid_request, "this needs a terminal: airlock logs -f {} {} only prints the output",
         printable(sandbox), printable(terminals.back().id));
  const Outcome outcome = reattach(client, {sandbox, terminals.back().id});
  if (agents::is_agent(terminals.back()))
    print_notice(
        fmt::format("to bring the agent's work back as a branch, run airlock pull {}", printable(sandbox)));
  return conclude(outcome);
}

void list_commands(const std::string& sandbox, const ListOptions& format) {
  print_list<api::Command>(connect().list(api::kListCommands(sandbox)), format,
                           {"ID", "STATUS", "USER", "STARTED", "COMMAND"},
                           [](const auto& command) -> Strings {
                             const std::string line = join(command.argv, " ");
                             return {command.id, status_of(command), command.user, command.started_at.str(),
                                     line.size() > 80 ? line.substr(0, 77) + "..." : line};
                           });
}

void logs(const std::string& sandbox, const std::string& command, uint64_t offset, bool follow) {
  auto output = CommandStream::read(connect(), sandbox, command, offset, follow);
  print_output(output);
}

void kill(const std::string& sandbox, const std::string& command, const std::string& signal) {
  connect().call(api::kSignalCommand(sandbox, command), {signal});
}

}  // namespace airlock::cli
