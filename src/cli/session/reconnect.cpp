#include "cli/session/reconnect.h"

#include <atomic>
#include <thread>

#include <unistd.h>

#include "admin/settings.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// Whoever has stopped the daemon gets this long to start it again, with settings of their own.
constexpr Duration kRestartDelayOnDemand = 15s;
constexpr Duration kRestartDelayByHand = 2min;

// A job may begin in the middle of a restart. A longer wait would only delay the error for a wrong address.
constexpr Duration kWaitForFirstConnection = 5s;

std::atomic<bool> is_ending = false;

bool answers(const client::Client& client) {
  try {
    client.call(api::kCheckHealth());
    return true;
  } catch (const client::ConnectionLost&) {
    return false;
  }
}

// An operator who has stopped the unit means it to stay stopped.
void restart_if_due(Duration absent_for) {
  if (absent_for < kRestartDelayOnDemand) return;
  try {
    const Path home = admin::find_home();
    if ((absent_for >= kRestartDelayByHand || was_started_on_demand(home)) && !is_system_service())
      connect_locally(home);
  } catch (const Error& error) {
    // As in the middle of an upgrade. Giving up would end the job.
    print_notice(error.what());
    std::this_thread::sleep_for(kRestartDelayOnDemand);
  }
}

}  // namespace

void wait_for_daemon(const client::Client& client, const client::ConnectionLost& cause) {
  const auto lost_at = SteadyClock::now();
  // A program that reads our standard error takes it for the command's.
  bool should_tell = ::isatty(STDERR_FILENO) != 0;
  do {
    const Duration absent_for = elapsed_since(lost_at);
    if (is_ending || (!client.has_connected() && absent_for > kWaitForFirstConnection)) throw Error(cause);
    std::this_thread::sleep_for(absent_for < 10s ? 100ms : 1s);
    if (absent_for > 2s && client.has_connected() && std::exchange(should_tell, false))
      print_notice(
          "the daemon has gone away; the sandbox keeps running, and this command waits for the daemon to "
          "come back");
    if (client.is_local()) restart_if_due(absent_for);
  } while (!answers(client));
}

void stop_waiting_for_daemon() { is_ending = true; }

}  // namespace airlock::cli
