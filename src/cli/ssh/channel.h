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

// A child that forwards one TCP connection, and our end of the socket to it.
struct Tunnel {
  // Empty if the port cannot be reached, in which case the child has said why on standard error.
  static std::optional<Tunnel> open(const std::string& sandbox, int port);

  Process process;
  Fd socket;
};

class Channel {
 public:
  // A session, whose client then asks for a shell, a command or sftp.
  Channel(ssh_channel channel, Login login);
  Channel(ssh_channel channel, Tunnel tunnel);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Moves what can be moved without waiting. Returns whether anything was.
  bool pump();
  // Adds what pump() is waiting for, beside the connection itself.
  void add_waits(std::vector<pollfd>& waits) const;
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
  bool is_tunnel_ = false;
  bool is_closed_by_client_ = false;
  bool has_sent_eof_ = false;
  bool is_done_ = false;
};

}  // namespace airlock::cli::ssh_server
