#include "cli/session/relay.h"

#include <array>

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/os/process.h"
#include "base/random.h"
#include "base/units.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// If a signal cannot be delivered in this time, it ends us instead: a stuck guest must not trap its user.
constexpr Duration kSignalTimeout = 10s;

// Input is sent in requests of this size, and each is kept until it has been answered.
constexpr size_t kSegmentBytes = 8 * kMiB;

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

Relay::Relay(client::Client client, bool tty, OnHangup on_hangup)
    : client_(std::move(client)),
      tty_(tty),
      on_hangup_(on_hangup),
      passes_on_hangups_(tty && on_hangup == OnHangup::tell_command && ::isatty(STDIN_FILENO) != 0),
      writer_(tty ? random_id() : "") {
  ::pthread_sigmask(SIG_BLOCK, nullptr, &old_mask_);
  signals_ = open_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH});
  signal_thread_ = std::thread([this] { relay_signals(); });
}

Relay::~Relay() { stop(); }

void Relay::begin(const CommandRef& command, bool with_input) {
  command_known_.set_value(command);
  if (!with_input) return;
  const std::scoped_lock lock(terminal_mutex_);
  if (tty_) raw_terminal_.emplace(TerminalMode::raw);
  input_thread_ = std::thread([this] { relay_input(); });
}

void Relay::note_connection(bool is_connected) {
  if (!input_thread_.joinable()) return;
  const std::scoped_lock lock(terminal_mutex_);
  raw_terminal_.reset();
  if (!is_connected) return;
  if (tty_) raw_terminal_.emplace(TerminalMode::raw);
  if (tty_) succeeds([&] { post(api::kResizeCommand, terminal_size()); });
  write_all(reconnected_.write.get(), "!");
}

void Relay::stop() {
  // If the command never started, this wakes a signal that waits for it.
  command_known_ = {};
  stop_.write.reset();
  for (std::thread* thread : {&signal_thread_, &input_thread_}) {
    if (thread->joinable()) thread->join();
  }
  // A write to a terminal that has closed can fail before either thread has noticed the hang-up.
  pass_on_hangup();
  raw_terminal_.reset();
  ::pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
}

int Relay::finish() {
  stop();
  if (input_error_) fail(input_error_->code(), "cannot pass on standard input: {}", input_error_->what());
  return last_signal_;
}

template <class Route>
void Relay::post(const Route& route, const typename Route::Body& body) const {
  const CommandRef command = std::shared_future(command_).get();
  // A daemon that is restarting is soon back.
  for (const auto begun = SteadyClock::now();;) {
    try {
      client_.call(route(command.sandbox, command.id), body);
      return;
    } catch (const client::ConnectionLost&) {
      if (elapsed_since(begun) > kSignalTimeout || !wait_for(-1, 100)) throw;
    }
  }
}

void Relay::ask_for_repaint() const {
  TerminalSize narrower = terminal_size();
  --narrower.cols;
  succeeds([&] { post(api::kResizeCommand, narrower); });
  // A program that finds its size unchanged draws nothing.
  wait_for(-1, 200);
  succeeds([&] { post(api::kResizeCommand, terminal_size()); });
}

void Relay::leave(int signal) {
  const std::scoped_lock lock(terminal_mutex_);
  raw_terminal_.reset();
  die_of(signal);
}

void Relay::close_output(api::OutputStream stream) {
  if (on_hangup_ == OnHangup::detach) leave(SIGPIPE);
  last_signal_ = SIGPIPE;
  succeeds([&] { post(api::kCloseOutput, {stream}); });
}

bool Relay::pass_on_hangup() const {
  pollfd terminal{.fd = STDIN_FILENO};
  if (!passes_on_hangups_ || ::poll(&terminal, 1, 0) <= 0) return false;
  succeeds([&] { post(api::kCloseOutput, {api::OutputStream::stdout}); });
  return true;
}

// Returns false when it is time to stop.
bool Relay::wait_for(int fd, int timeout_ms) const {
  std::array<pollfd, 2> watched{{{.fd = fd, .events = POLLIN}, {.fd = stop_.read.get(), .events = POLLIN}}};
  while (::poll(watched.data(), watched.size(), timeout_ms) < 0 && errno == EINTR) {
  }
  return watched[1].revents == 0;
}

// It also watches for a hang-up, since the thread of input may be stuck on a command that does not read.
void Relay::relay_signals() {
  std::array<pollfd, 3> watched{{{.fd = signals_.get(), .events = POLLIN},
                                 {.fd = stop_.read.get(), .events = POLLIN},
                                 {.fd = passes_on_hangups_ ? STDIN_FILENO : -1}}};
  for (signalfd_siginfo info{};;) {
    if (::poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[1].revents != 0) return;
    if (watched[2].revents != 0 && pass_on_hangup()) watched[2].fd = -1;
    if (watched[0].revents == 0 || ::read(signals_.get(), &info, sizeof info) <= 0) continue;
    if (info.ssi_signo != SIGWINCH) {
      relay_signal(static_cast<int>(info.ssi_signo));
    } else if (tty_) {
      succeeds([&] { post(api::kResizeCommand, terminal_size()); });
    }
  }
}

void Relay::relay_signal(int number) {
  // Under nohup, a local command would ignore it too.
  struct sigaction action{};
  if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) return;
  if (number == SIGHUP && on_hangup_ == OnHangup::detach) return leave(number);
  last_signal_ = number;
  // To the command's process group, as a terminal would send it.
  const api::SignalCommand body{.signal = signal_name(number), .descendants = false};
  auto sent =
      std::async(std::launch::async, [&] { return succeeds([&] { post(api::kSignalCommand, body); }); });
  if (sent.wait_for(kSignalTimeout) == std::future_status::ready && sent.get()) return;
  leave(number);
}

struct Relay::Segment {
  uint64_t offset = 0;
  std::string bytes;  // Read, and not known to have arrived.
  bool is_last = false;
  bool closes = false;  // The request after the last, which ends the command's input.
};

void Relay::read_input_into(Segment& segment, const ByteSink& send) {
  std::vector<char> buffer(65536);
  while (!segment.is_last && segment.bytes.size() < kSegmentBytes) {
    std::array<pollfd, 3> watched{{{.fd = STDIN_FILENO, .events = POLLIN},
                                   {.fd = stop_.read.get(), .events = POLLIN},
                                   {.fd = reconnected_.read.get(), .events = POLLIN}}};
    if (::poll(watched.data(), watched.size(), -1) < 0) continue;
    if (watched[1].revents != 0) fail(Code::wrong_state, "the command has ended");
    if (watched[2].revents != 0) {
      read_some(reconnected_.read.get(), buffer);
      throw client::ConnectionLost("the daemon has been restarted");
    }
    // The end of input would reach the command as Ctrl-D.
    if (on_hangup_ == OnHangup::detach && (watched[0].revents & POLLIN) == 0) leave(SIGHUP);
    if (pass_on_hangup()) fail(Code::wrong_state, "the terminal has been hung up");
    const std::string_view piece(buffer.data(), read_some(STDIN_FILENO, buffer));
    if (on_hangup_ == OnHangup::detach && piece.empty()) leave(SIGHUP);
    segment.is_last = piece.empty();
    segment.bytes += piece;
    if (!piece.empty()) send(piece);
  }
}

// A request stays open while input comes, so that a keystroke costs no more than a write. With the offset,
// what is sent again does not feed a pipe twice.
void Relay::send_segment(Segment& segment) {
  const CommandRef command = std::shared_future(command_).get();
  const auto target =
      api::kWriteStdin(command.sandbox, command.id).with({segment.closes, segment.offset, writer_});
  for (;;) {
    try {
      client_.upload(target, [&](const ByteSink& send) {
        if (!segment.bytes.empty()) send(segment.bytes);
        read_input_into(segment, send);
      });
      return;
    } catch (const client::ConnectionLost&) {
      if (!wait_for(-1, 100)) fail(Code::wrong_state, "the command has ended");
    } catch (const Error& error) {
      // The sandbox is paused until its host has room.
      if (error.code() != Code::disk_full || !wait_for(-1, 1000)) throw;
    }
  }
}

void Relay::relay_input() {
  try {
    for (Segment segment; !segment.closes;) {
      segment.closes = segment.is_last;
      send_segment(segment);
      segment.offset += std::exchange(segment.bytes, {}).size();
    }

  } catch (const Error& error) {
    // A command is free not to read its input.
    if (error.code() == Code::wrong_state) return;
    input_error_ = error;
    if (on_hangup_ == OnHangup::detach) {
      print_notice(fmt::format("cannot pass on what you type: {}", error.what()));
      return leave(SIGHUP);
    }
    // It must neither wait for ever, nor take part of its input for the whole.
    succeeds([&] { post(api::kSignalCommand, {}); });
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
