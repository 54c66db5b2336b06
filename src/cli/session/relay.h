// Carries our signals, standard input and terminal size to a command in a sandbox.
#pragma once

#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "cli/session/command_ref.h"
#include "cli/ui/terminal.h"
#include "client/client.h"

namespace airlock::cli {

// What becomes of a command when the user's terminal closes. After `detach` it goes on, for `airlock attach`.
enum class OnHangup : uint8_t { tell_command, detach };

// Signals and input each have a thread, since either can block while the other must not.
class Relay {
 public:
  // Signals are held from here on, until the command is known.
  Relay(client::Client client, bool tty, OnHangup on_hangup);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  void begin(const CommandRef& command, bool with_input);
  // While the daemon is away, the terminal is in its usual mode, so that Ctrl-C can end us. When it is back,
  // the input that may not have arrived is sent again.
  void note_connection(bool is_connected);
  // Changes the terminal's size and back, since that is when programs draw their whole screen.
  void ask_for_repaint() const;
  // For when whoever reads that stream of ours has left.
  void close_output(api::OutputStream stream);
  // Returns the last signal that was passed on, or 0. Throws if the command did not get all of its input.
  int finish();

 private:
  void stop();
  bool wait_for(int fd, int timeout_ms = -1) const;
  // Ends this process, and leaves the command as it is.
  void leave(int signal);
  // Hangs up the command's terminal if ours has closed, and returns whether it has.
  bool pass_on_hangup() const;
  void relay_signals();
  void relay_signal(int number);
  void relay_input();
  struct Segment;
  void send_segment(Segment& segment);
  void read_input_into(Segment& segment, const ByteSink& send);
  template <class Route>
  void post(const Route& route, const typename Route::Body& body) const;

  client::Client client_;
  bool tty_;
  OnHangup on_hangup_;
  bool passes_on_hangups_;  // From our standard input, if that is a terminal, to the command's terminal.
  // Others may type into a terminal too, so its input is counted under a name of our own. A pipe's has none,
  // so that a second run with the same idempotency key does not feed it twice.
  std::string writer_;
  std::promise<CommandRef> command_known_;
  std::shared_future<CommandRef> command_ = command_known_.get_future();
  sigset_t old_mask_{};
  Fd signals_;
  std::atomic<int> last_signal_ = 0;
  std::mutex terminal_mutex_;
  std::optional<TerminalMode> raw_terminal_;
  std::optional<Error> input_error_;
  Pipe stop_ = make_pipe();
  Pipe reconnected_ = make_pipe();
  std::thread signal_thread_;
  std::thread input_thread_;
};

// Ends this process as the signal would have, had we not been relaying it.
void die_of(int signal);

}  // namespace airlock::cli
