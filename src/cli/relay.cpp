#include "cli/relay.h"

#include <array>

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/process.h"

namespace airlock::cli {
namespace {

// If a signal cannot be delivered in this time, it ends us instead: a stuck guest must not trap its user.
constexpr Duration kSignalPatience = 10s;

// A failure here also shows in the command's output stream, or else no longer matters.
bool succeeds(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

Relay::Relay(client::Client client, bool tty) : client_(std::move(client)), tty_(tty) {
  ::pthread_sigmask(SIG_BLOCK, nullptr, &old_mask_);
  signals_ = open_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH});
  signal_thread_ = std::thread([this] { relay_signals(); });
}

Relay::~Relay() { stop(); }

void Relay::begin(const std::string& command, bool with_input) {
  command_known_.set_value(command);
  if (!with_input) return;
  const std::scoped_lock lock(terminal_mutex_);
  if (tty_) raw_terminal_.emplace(TerminalMode::raw);
  input_thread_ = std::thread([this] { relay_input(); });
}

void Relay::stop() {
  // If the command never started, this wakes a signal that waits for it.
  command_known_ = {};
  stop_.write.reset();
  for (std::thread* thread : {&signal_thread_, &input_thread_}) {
    if (thread->joinable()) thread->join();
  }
  raw_terminal_.reset();
  ::pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

int Relay::finish() {
  stop();
  if (input_error_) fail(input_error_->code(), "cannot pass on standard input: {}", input_error_->what());
  return last_signal_;
}

void Relay::post(std::string_view action, const json::value& body) const {
  client_.call("POST", fmt::format("{}/{}", std::shared_future(command_).get(), action), body);
}

void Relay::close_output(const std::string& stream) {
  last_signal_ = SIGPIPE;
  succeeds([&] { post("close", json::object{{"stream", stream}}); });
}

// Returns false when it is time to stop.
bool Relay::wait_for(int fd) const {
  std::array<pollfd, 2> watched{{{.fd = fd, .events = POLLIN}, {.fd = stop_.read.get(), .events = POLLIN}}};
  while (::poll(watched.data(), watched.size(), -1) < 0 && errno == EINTR) {
  }
  return watched[1].revents == 0;
}

void Relay::relay_signals() {
  signalfd_siginfo info{};
  while (wait_for(signals_.get()) && ::read(signals_.get(), &info, sizeof info) > 0) {
    if (info.ssi_signo != SIGWINCH) {
      relay_signal(static_cast<int>(info.ssi_signo));
    } else if (tty_) {
      succeeds([&] { post("resize", terminal_size()); });
    }
  }
}

void Relay::relay_signal(int number) {
  // Under nohup, a local command would ignore it too.
  struct sigaction action{};
  if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) return;
  last_signal_ = number;
  // To the command's process group, as a terminal would send it.
  const json::object body{{"signal", signal_name(number)}, {"descendants", false}};
  auto sent = std::async(std::launch::async, [&] { return succeeds([&] { post("signal", body); }); });
  if (sent.wait_for(kSignalPatience) == std::future_status::ready && sent.get()) return;
  const std::scoped_lock lock(terminal_mutex_);
  raw_terminal_.reset();
  die_of(number);
}

void Relay::relay_input() {
  try {
    // One request for all of it, so that a keystroke costs no more than a write. With the offset, a retry
    // does not feed a pipe twice.
    client_.upload("POST",
                   std::shared_future(command_).get() + "/stdin?close=true" + (tty_ ? "" : "&offset=0"),
                   [&](const ByteSink& send) {
                     std::vector<char> buffer(65536);
                     for (;;) {
                       if (!wait_for(STDIN_FILENO)) fail(Code::wrong_state, "the command has ended");
                       const size_t count = read_some(STDIN_FILENO, buffer);
                       if (count == 0) return;
                       send({buffer.data(), count});
                     }
                   });
  } catch (const Error& error) {
    // A command is free not to read its input.
    if (error.code() == Code::wrong_state) return;
    input_error_ = error;
    // It must neither wait for ever, nor take part of its input for the whole.
    succeeds([&] { post("signal", json::object()); });
  }
}

void die_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  std::signal(signal, SIG_DFL);
  ::pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  std::raise(signal);
}

}  // namespace airlock::cli
