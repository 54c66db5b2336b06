#include <unistd.h>

#include "cli/session/attach.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// An image's user is often a service's account, which has no shell.
constexpr const char* kLoginShell = R"(case $SHELL in */nologin | */false) SHELL= ;; esac
[ -x "$SHELL" ] || SHELL=$(command -v bash || command -v sh)
exec "$SHELL" -l)";

std::string status_of(const api::ExitStatus& status) {
  if (!status.exit_code) return "running";
  if (status.timed_out) return "timed out";
  if (status.oom_killed) return "out of memory";
  return status.signal ? "killed by " + *status.signal : fmt::format("exited {}", *status.exit_code);
}

}  // namespace

int exec(const std::string& sandbox, const ExecOptions& options) {
  const api::Exec body = exec_body(options);
  if (!options.detach) return conclude(attach(connect(), sandbox, options));
  print_line(connect()
                 .with_header(api::kIdempotencyHeader, options.idempotency_key)
                 .call(api::kExec(sandbox), body)
                 .id);
  return 0;
}

int shell(const std::string& sandbox, ExecOptions options) {
  options.interactive = true;
  options.tty = ::isatty(STDIN_FILENO) != 0;
  options.argv = {"sh", "-c", kLoginShell};
  return exec(sandbox, options);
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
