// The output of one command, with no byte lost or repeated when the connection breaks or the daemon restarts.
#pragma once

#include "cli/session/heartbeat.h"

namespace airlock::cli {

class CommandStream {
 public:
  // It has some output, a gap or the exit status. The daemon's notices go straight to standard error.
  struct Event {
    api::OutputStream stream = api::OutputStream::stdout;
    std::string bytes;
    uint64_t missed = 0;  // That many bytes are no longer kept.
    std::optional<api::ExitStatus> exit;
  };

  // Starts a command.
  static CommandStream start(client::Client client, std::string sandbox, api::Exec body,
                             const std::optional<std::string>& idempotency_key = {});
  // Of one that has been started. Without `follow`, it ends with what the command has written so far.
  static CommandStream read(client::Client client, std::string sandbox, std::string command, uint64_t offset,
                            bool follow);

  const std::string& command() const { return command_; }
  // Calling this again says that the last event has been dealt with. Empty at the end.
  std::optional<Event> next();

  // Told when the connection has been lost, and when it is back.
  std::function<void(bool is_connected)> on_connection_change;

 private:
  CommandStream(client::Client client, std::string sandbox);
  void open();
  void reconnect(const client::ConnectionLost& cause);
  void acknowledge_if_due();
  std::optional<Event> read_event();

  client::Client client_;
  std::string sandbox_;
  std::string command_;
  std::string reader_;
  bool follow_ = true;
  std::optional<client::Response> events_;
  std::unique_ptr<Heartbeat> heartbeat_;
  uint64_t offset_ = 0;
  uint64_t unacknowledged_ = 0;
  SteadyClock::time_point acknowledged_at_ = SteadyClock::now();
};

// Makes an exec call that is safe to repeat: a second one with this body attaches to the first's command.
api::Exec with_command_id(api::Exec body);

}  // namespace airlock::cli
