#include "cli/session/attach.h"

#include <csignal>
#include <set>

#include <sys/stat.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/units.h"
#include "cli/session/redraw.h"
#include "cli/session/variables.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// As timeout(1) has it.
constexpr int kTimedOut = 124;

// A pipe or a file is meant for the command. A terminal may be meant for the shell, so it has to be asked
// for.
bool relays_stdin(const ExecOptions& options) {
  if (options.no_stdin || options.detach) return false;
  struct stat input{};
  struct stat null{};
  if (options.interactive || ::fstat(STDIN_FILENO, &input) != 0 || ::stat("/dev/null", &null) != 0)
    return options.interactive;
  return ::isatty(STDIN_FILENO) == 0 && !(S_ISCHR(input.st_mode) && input.st_rdev == null.st_rdev);
}

Outcome outcome_of(const api::ExitStatus& exit, int last_signal) {
  if (exit.timed_out) {
    print_notice("the command was killed, since its time was up");
    return {kTimedOut};
  }
  if (exit.oom_killed) print_notice("the sandbox ran out of memory; --memory gives it more");
  const bool ours = last_signal != 0 && exit.signal == signal_name(last_signal);
  return {exit.exit_code.value(), ours ? last_signal : 0};
}

Outcome follow_to_end(CommandStream& output, Relay& relay) {
  output.on_connection_change = [&](bool is_connected) { relay.note_connection(is_connected); };
  const auto exit = print_output(output, [&](api::OutputStream stream) { relay.close_output(stream); });
  const int last_signal = relay.finish();
  if (!exit) fail(Code::unreachable, "the output ended without the command's status");
  return outcome_of(*exit, last_signal);
}

}  // namespace

api::Exec exec_body(const ExecOptions& options) {
  if (options.argv.empty()) fail(Code::invalid_request, "give a command to run, after --");
  api::Exec body{.argv = options.argv,
                 .env = parse_env(options.env, options.env_files),
                 .workdir = options.workdir,
                 .user = options.user,
                 .open_stdin = relays_stdin(options) || options.interactive,
                 .mode = options.detach ? api::ExecMode::detach : api::ExecMode::stream};
  if (options.timeout) body.timeout_ms = parse_duration(*options.timeout).count();
  if (!options.tty) return body;
  body.tty = terminal_size();
  body.term = environment_variable("TERM");
  if (const auto colors = environment_variable("COLORTERM")) body.env.emplace("COLORTERM", *colors);
  return body;
}

std::optional<api::ExitStatus> print_output(CommandStream& output,
                                            const std::function<void(api::OutputStream)>& on_closed) {
  std::set<api::OutputStream> closed;
  while (const auto event = output.next()) {
    if (event->exit) return event->exit;
    if (event->missed > 0) print_notice(fmt::format("{} bytes of output are no longer kept", event->missed));
    if (event->bytes.empty() || closed.contains(event->stream)) continue;
    try {
      write_all(event->stream == api::OutputStream::stdout ? STDOUT_FILENO : STDERR_FILENO, event->bytes);
    } catch (const Error& error) {
      if (error.system_error() != EPIPE || !on_closed) throw;
      closed.insert(event->stream);
      on_closed(event->stream);
    }
  }
  return std::nullopt;
}

Outcome attach(const client::Client& client, const std::string& sandbox, const ExecOptions& options,
               OnHangup on_hangup) {
  // First, since an --env-file may be our standard input.
  api::Exec body = exec_body(options);
  // From before the command starts, so that no signal is lost.
  Relay relay(client, options.tty, on_hangup);
  auto output = CommandStream::start(client, sandbox, std::move(body), options.idempotency_key);
  relay.begin({sandbox, output.command()}, relays_stdin(options));
  return follow_to_end(output, relay);
}

Outcome reattach(const client::Client& client, const CommandRef& command) {
  // Twice what an honest guest keeps.
  constexpr size_t kMostKeptBytes = 8 * kMiB;
  std::string kept;
  uint64_t offset = 0;
  auto past = CommandStream::read(client, command.sandbox, command.id, 0, /*follow=*/false);
  for (auto event = past.next(); event && kept.size() < kMostKeptBytes; event = past.next()) {
    offset += event->missed + event->bytes.size();
    kept += event->bytes;
  }
  Relay relay(client, /*tty=*/true, OnHangup::detach);
  auto output = CommandStream::read(client, command.sandbox, command.id, offset, /*follow=*/true);
  relay.begin(command, /*with_input=*/true);
  write_all(STDOUT_FILENO, redraw_from(kept));
  relay.ask_for_repaint();
  return follow_to_end(output, relay);
}

std::vector<api::Command> running_commands(const client::Client& client, const std::string& sandbox) {
  return client::parse_reply<std::vector<api::Command>>(
      client.list(api::kListCommands(sandbox).with({api::CommandState::running})));
}

Strings in_users_shell(const Strings& arguments) {
  // An image's user is often a service's account, which has no shell.
  constexpr const char* kScript = R"(case $SHELL in */nologin | */false) SHELL= ;; esac
[ -x "$SHELL" ] || SHELL=$(command -v bash || command -v sh)
exec "$SHELL" "$@")";
  Strings argv{"sh", "-c", kScript, "sh"};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return argv;
}

int conclude(Outcome outcome) {
  if (outcome.own_signal != 0 && outcome.own_signal != SIGQUIT) die_of(outcome.own_signal);
  return outcome.status;
}

}  // namespace airlock::cli
