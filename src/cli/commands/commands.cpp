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

std::string status_of(const json::value& command) {
  if (command.at("exit_code").is_null()) return "running";
  if (command.at("timed_out").as_bool()) return "timed out";
  if (command.at("oom_killed").as_bool()) return "out of memory";
  return command.at("signal").is_null() ? "exited " + text_of(command, "exit_code")
                                        : "killed by " + text_of(command, "signal");
}

}  // namespace

int exec(const std::string& sandbox, const ExecOptions& options) {
  const json::object body = exec_body(options);
  if (!options.detach) return conclude(attach(connect(), sandbox, options));
  print_line(text_of(connect()
                         .with_header("Idempotency-Key", options.idempotency_key)
                         .call("POST", client::sandbox_path(sandbox) + "/exec", body),
                     "id"));
  return 0;
}

int shell(const std::string& sandbox, ExecOptions options) {
  options.interactive = true;
  options.tty = ::isatty(STDIN_FILENO) != 0;
  options.argv = {"sh", "-c", kLoginShell};
  return exec(sandbox, options);
}

void list_commands(const std::string& sandbox, const ListOptions& format) {
  print_list(connect().list(client::sandbox_path(sandbox) + "/commands"), format,
             {"ID", "STATUS", "USER", "STARTED", "COMMAND"}, [](const json::value& command) -> Strings {
               const std::string line = join(strings_of(command, "argv"), " ");
               return {text_of(command, "id"), status_of(command), text_of(command, "user"),
                       text_of(command, "started_at"), line.size() > 80 ? line.substr(0, 77) + "..." : line};
             });
}

void logs(const std::string& sandbox, const std::string& command, uint64_t offset, bool follow) {
  auto output = CommandStream::read(connect(), sandbox, command, offset, follow);
  print_output(output);
}

void kill(const std::string& sandbox, const std::string& command, const std::string& signal) {
  connect().call("POST", client::command_path(sandbox, command) + "/signal",
                 json::object{{"signal", signal}});
}

}  // namespace airlock::cli
