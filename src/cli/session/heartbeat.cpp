#include "cli/session/heartbeat.h"

#include <condition_variable>

namespace airlock::cli {
namespace {

constexpr Duration kHeartbeatInterval = 10s;

}  // namespace

Heartbeat::Heartbeat(client::Client client, CommandRef command, std::string reader)
    : client_(std::move(client)),
      command_(std::move(command)),
      reader_(std::move(reader)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Heartbeat::run(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any timer;
  while (!timer.wait_for(lock, stop, kHeartbeatInterval, [&] { return stop.stop_requested(); })) {
    try {
      if (is_busy_) client_.call(api::kAcknowledgeOutput(command_.sandbox, command_.id), {reader_, 0});
    } catch (const std::exception&) {
      // The daemon may be away. Any lasting failure shows in the stream itself, once the reader is back.
      continue;
    }
  }
}

}  // namespace airlock::cli
