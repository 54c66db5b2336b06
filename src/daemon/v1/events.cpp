#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {
namespace {

json::object lifecycle_view(const sandbox::LifecycleEvent& event) {
  return {{"type", event.type},
          {"cursor", std::to_string(event.cursor)},
          {"time", format_time(event.at)},
          {"id", event.id},
          {"name", to_json(event.name)},
          {"reason", to_json(event.reason)}};
}

// Where some may be missing, a gap comes first.
std::vector<sandbox::LifecycleEvent> read_after(const sandbox::Events& events, const std::string& project,
                                                int64_t cursor, size_t limit) {
  if (cursor == 0 || !events.has_gap_after(project, cursor)) return events.after(project, cursor, limit);
  const auto oldest = events.after(project, 0, 1);
  return {{oldest.empty() ? events.latest(project) : oldest.front().cursor - 1, now_ms(), "gap"}};
}

Task<> follow_events(sandbox::Events& events, Exchange& exchange, int64_t cursor) {
  const std::string& project = exchange.caller.project;
  co_await exchange.begin_lines();
  for (;;) {
    const auto batch = read_after(events, project, cursor, 64);
    if (batch.empty()) co_await events.wait_for_more(project, events.latest(project));
    for (const auto& event : batch) {
      co_await exchange.write_line(lifecycle_view(event));
      cursor = event.cursor;
    }
  }
}

}  // namespace

Task<> read_events(Api& api, Exchange& exchange) {
  sandbox::Events& events = api.host.events;
  const std::string& project = exchange.caller.project;
  const auto request = page_request(exchange);
  if (exchange.flag("follow")) {
    co_return co_await exchange.while_connected(follow_events(
        events, exchange, exchange.parameter("after") ? request.after : events.latest(project)));
  }
  store::Page<sandbox::LifecycleEvent> page{read_after(events, project, request.after, request.limit)};
  if (!page.items.empty() && page.items.back().cursor < events.latest(project))
    page.next = page.items.back().cursor;
  co_await exchange.reply(200, page_view(page, lifecycle_view));
}

}  // namespace airlock::daemon::v1
