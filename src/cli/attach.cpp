#include "cli/attach.h"

#include <atomic>
#include <csignal>
#include <thread>

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.h"
#include "base/units.h"
#include "cli/output.h"
#include "cli/terminal.h"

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

// Relays signals and standard input, each on a thread, since either can block while the other must not.
class Relay {
 public:
  Relay(client::Client client, std::string command, Fd signals, const ExecOptions& options)
      : client_(std::move(client)),
        command_(std::move(command)),
        signals_(std::move(signals)),
        tty_(options.tty) {
    signal_thread_ = std::jthread([this] { ignoring_errors([this] { relay_signals(); }); });
    if (relays_stdin(options))
      input_thread_ = std::jthread([this] { ignoring_errors([this] { relay_input(); }); });
  }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { stop_.write.reset(); }

  // To the command's process group, as a terminal would send it.
  void send_signal(int number) const {
    client_.call("POST", command_ + "/signal",
                 json::object{{"signal", signal_name(number)}, {"descendants", false}});
  }
  int last_signal() const { return last_signal_; }

 private:
  // A command that has ended takes no more input or signals, and any worse failure shows in its output stream
  // too.
  static bool ignoring_errors(const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  // Returns false when it is time to stop.
  bool wait_for(int fd) const {
    std::array<pollfd, 2> watched{{{.fd = fd, .events = POLLIN}, {.fd = stop_.read.get(), .events = POLLIN}}};
    while (::poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) {
    }
    return watched[1].revents == 0;
  }

  void relay_signals() {
    while (wait_for(signals_.get())) {
      signalfd_siginfo info{};
      read_some(signals_.get(), {reinterpret_cast<char*>(&info), sizeof info});
      const int number = static_cast<int>(info.ssi_signo);
      if (number != SIGWINCH) {
        last_signal_ = number;
        ignoring_errors([&] { send_signal(number); });
      } else if (tty_) {
        ignoring_errors([&] { client_.call("POST", command_ + "/resize", terminal_size()); });
      }
    }
  }

  // One request for all of it, so that a keystroke costs no more than a write.
  void relay_input() {
    client_.upload("POST", command_ + "/stdin?close=true", [&](const ByteSink& send) {
      std::vector<char> buffer(64 * kKiB);
      for (;;) {
        // Breaking the request off leaves the command's input open.
        if (!wait_for(STDIN_FILENO)) fail(Code::wrong_state, "the command has ended");
        const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return;
        if (count > 0) send({buffer.data(), static_cast<size_t>(count)});
      }
    });
  }

  client::Client client_;
  std::string command_;
  Fd signals_;
  bool tty_;
  std::atomic<int> last_signal_ = 0;
  Pipe stop_ = make_pipe();
  std::jthread signal_thread_;
  std::jthread input_thread_;
};

Outcome outcome_of(const json::value& exit, int last_signal) {
  if (exit.at("timed_out").as_bool()) {
    complain("the command was killed, since its time was up");
    return {kTimedOut};
  }
  if (exit.at("oom_killed").as_bool()) complain("the sandbox ran out of memory; --memory gives it more");
  const bool ours = last_signal != 0 && text_of(exit, "signal") == signal_name(last_signal);
  return {exit.at("exit_code").to_number<int>(), ours ? last_signal : 0};
}

}  // namespace

json::object parse_env(const Strings& entries) {
  json::object env;
  for (const auto& entry : entries) {
    const auto [name, value] = cut(entry, '=');
    if (value) {
      env[name] = *value;
    } else if (const char* own = std::getenv(entry.c_str())) {
      env[name] = own;
    }
  }
  return env;
}

json::object exec_body(const ExecOptions& options) {
  if (options.argv.empty()) fail(Code::invalid_request, "give a command to run, after --");
  json::object body{{"argv", to_json(options.argv)},
                    {"env", parse_env(options.env)},
                    {"cwd", options.workdir},
                    {"user", options.user},
                    {"open_stdin", relays_stdin(options) || options.interactive},
                    {"mode", options.detach ? "detach" : "stream"}};
  if (options.timeout) body["timeout_ms"] = parse_duration(*options.timeout).count();
  if (options.tty) body["tty"] = terminal_size();
  if (const auto type = environment_variable("TERM"); type && options.tty)
    body["env"].as_object().emplace("TERM", *type);
  return body;
}

std::optional<json::value> print_output(client::Response& events) {
  while (auto event = events.read_line()) {
    const std::string type = text_of(*event, "type");
    if (type == "exit") return event;
    if (type == "gap") complain(text_of(*event, "missed") + " bytes of output are no longer kept");
    if (type == "stdout" || type == "stderr") {
      write_all(type == "stdout" ? STDOUT_FILENO : STDERR_FILENO,
                from_base64(event->at("base64").as_string()).value());
    }
  }
  return std::nullopt;
}

Outcome attach(const client::Client& client, const std::string& sandbox, const ExecOptions& options) {
  const json::object body = exec_body(options);
  // From before the command starts, so that none is lost; and let through again at the end.
  sigset_t old_mask;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &old_mask);
  Fd signals = open_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH});
  const ScopeExit unblock([&] { ::pthread_sigmask(SIG_SETMASK, &old_mask, nullptr); });

  client::Response events = client.open("POST", client::sandbox_path(sandbox) + "/exec", body);
  const std::string id = text_of(events.read_line().value().at("command"), "id");
  std::optional<TerminalMode> raw;
  if (options.tty && relays_stdin(options)) raw.emplace(TerminalMode::raw);
  const Relay relay(client, client::command_path(sandbox, id), std::move(signals), options);
  try {
    const auto exit = print_output(events);
    if (!exit) fail(Code::unreachable, "the output ended without the command's status");
    raw.reset();
    return outcome_of(*exit, relay.last_signal());
  } catch (const Error& error) {
    if (error.system_error() != EPIPE) throw;
    relay.send_signal(SIGPIPE);
    return {128 + SIGPIPE, SIGPIPE};
  }
}

int conclude(Outcome outcome) {
  if (outcome.own_signal != 0 && outcome.own_signal != SIGQUIT) {
    std::signal(outcome.own_signal, SIG_DFL);
    std::raise(outcome.own_signal);
  }
  return outcome.status;
}

}  // namespace airlock::cli
