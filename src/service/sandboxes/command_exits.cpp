#include "service/sandboxes/command_exits.h"

#include <algorithm>

#include "base/os/process.h"
#include "base/units.h"

namespace airlock::service {
namespace {

constexpr Duration kLongestPollInterval = 15s;

std::set<std::string> commands_without_exit(audit::Reader log) {
  std::set<std::string> open;
  while (!log.is_at_end()) {
    for (const auto& record : log.read(4096)) {
      const json::object* detail = record.at("detail").if_object();
      if (record.at("kind") != "command" || detail == nullptr || !detail->contains("id")) continue;
      const std::string id(detail->at("id").as_string());
      if (record.at("action") == "exec") open.insert(id);
      if (record.at("action") == "exit") open.erase(id);
    }
  }
  return open;
}

}  // namespace

void CommandExits::expect(const std::string& command) {
  expected_.insert(command);
  last_expected_ = SteadyClock::now();
  added_.notify_all();
}

Task<> CommandExits::record(std::string command, wire::CommandExit exit) {
  if (expected_.erase(command) == 0) co_return;
  const json::object detail{{"id", command},
                            {"exit_code", exit.exit_code},
                            {"signal", exit.signal != 0 ? json::value(signal_name(exit.signal)) : nullptr},
                            {"timed_out", exit.timed_out},
                            {"oom_killed", exit.oom_killed}};
  // The guest is the only witness.
  const Actor guest{life_.record().project, "guest"};
  co_await shield(logs_.append(guest.project, {life_.record().id},
                               guest.audit_record(AuditKind::command, "exit", detail)));
}

// Only the end of the log, since that has the commands that a guest is likely to know still.
Task<> CommandExits::read_log() {
  co_await logs_.ship(life_.record().project);
  const auto open = co_await offload([&, project = life_.record().project, id = life_.record().id] {
    return commands_without_exit(logs_.open_recent(project, id));
  });
  for (const auto& command : open) expect(command);
  must_read_log_ = false;
}

Task<> CommandExits::ask_guest() {
  const auto guest = life_.guest();
  std::set<std::string> forgotten = expected_;
  for (const auto& command : (co_await guest->agent().call(wire::ListCommands{})).items) {
    forgotten.erase(command.id);
    if (command.exit) co_await record(command.id, *command.exit);
  }
  // As after a rollback.
  for (const auto& command : forgotten) expected_.erase(command);
}

Task<> CommandExits::record_the_unwatched() {
  for (;;) {
    while (!can_ask()) co_await life_.wait_for_change(life_.revision());
    if (must_read_log_) co_await read_log();
    while (expected_.empty()) co_await added_.wait();
    // Less and less often, so that a server which runs for days leaves its guest idle.
    const auto begun = SteadyClock::now();
    do {
      co_await sleep_for(1s);
    } while (elapsed_since(begun) < std::min(elapsed_since(last_expected_) / 4, kLongestPollInterval));
    if (can_ask() && !expected_.empty())
      co_await try_to("ask " + life_.record().id + " for its commands' exits",
                      with_timeout(10s, "the agent", ask_guest()));
  }
}

Task<> CommandExits::record_last() {
  if (can_ask() && !expected_.empty())
    co_await try_to("ask " + life_.record().id + " for its commands' last exits",
                    with_timeout(500ms, "the agent", ask_guest()));
}

}  // namespace airlock::service
