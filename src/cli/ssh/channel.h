// One channel of an SSH connection, joined to a child process that makes the API calls for it.
#pragma once

#include <libssh/callbacks.h>
#include <libssh/libssh.h>
#include <poll.h>

#include "base/os/process.h"
#include "cli/commands/actions.h"

namespace airlock::cli::ssh_server {

struct Login {
  std::string sandbox;
  std::string user;  // Empty for the sandbox's own.
};

class Channel {
 public:
  // A session, whose client then asks for a shell, a command or sftp.
  Channel(ssh_channel channel, Login login);
  // A connection to a port of the sandbox. If that cannot be reached, the child says so, and the channel
  // closes.
  Channel(ssh_channel channel, const std::string& sandbox, int port);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Moves what can be moved without waiting. Returns whether anything was.
  bool pump();
  // Adds what pump() is waiting for, beside the connection itself.
  void add_waits(std::vector<pollfd>& waits) const;
  // Whether pump() also waits for time to pass.
  bool has_deadline() const { return abandoned_at_.has_value(); }
  bool is_done() const { return is_done_; }

 private:
  static Channel& from(void* self) { return *static_cast<Channel*>(self); }
  void open_terminal(std::string type, int columns, int rows);
  void resize(int columns, int rows) const;
  void start(const Strings& argv);
  bool pump_input();
  bool pump_output(Fd& source, decltype(&ssh_channel_write) write);
  void finish_if_ended();

  std::unique_ptr<ssh_channel_struct, decltype(&ssh_channel_free)> channel_;
  ssh_channel_callbacks_struct callbacks_{};
  Login login_;
  std::string terminal_type_;
  Fd terminal_;         // Our side of the child's terminal.
  Fd childs_terminal_;  // Its own side, until it starts.
  std::optional<Process> child_;
  Fd input_;
  Fd output_;
  Fd errors_;
  std::string unwritten_;
  // When the client had closed a tunnel, and all its bytes were passed on.
  std::optional<SteadyClock::time_point> abandoned_at_;
  bool is_tunnel_ = false;
  bool is_closed_by_client_ = false;
  bool has_sent_eof_ = false;
  bool is_done_ = false;
};

}  // namespace airlock::cli::ssh_server
