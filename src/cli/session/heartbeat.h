// Tells a command that its reader is still there, while that reader is too busy to notice a lost connection.
// A pager can block a write for hours, and a reader's place is held for only a minute without a sign of life.
#pragma once

#include <atomic>
#include <thread>

#include "cli/session/command_ref.h"
#include "client/client.h"

namespace airlock::cli {

class Heartbeat {
 public:
  Heartbeat(client::Client client, CommandRef command, std::string reader);

  // Heartbeats are sent only while the reader is busy.
  void set_busy(bool is_busy) { is_busy_ = is_busy; }

 private:
  void run(const std::stop_token& stop) const;

  client::Client client_;
  CommandRef command_;
  std::string reader_;
  std::atomic<bool> is_busy_ = false;
  std::jthread thread_;
};

}  // namespace airlock::cli
