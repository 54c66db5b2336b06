#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

json::object lifecycle_view(const EventRecord& event) {
  const bool is_gap = event.type == "gap";
  return {{"type", event.type},
          {"cursor", std::to_string(event.cursor)},
          {"time", format_time(event.at)},
          {"id", event.id},
          {"name", to_json(event.name)},
          {"labels", to_json(event.labels)},
          {"actor", is_gap ? nullptr : to_json(event.cause.actor)},
          {"cause", is_gap ? nullptr : to_json(event.cause.kind)},
          {"reason", to_json(event.cause.reason)}};
}

Task<> follow_events(service::Events& events, Exchange& exchange, int64_t cursor) {
  const std::string& project = exchange.caller.project;
  co_await exchange.begin_lines();
  for (;;) {
    const auto batch = events.after(project, cursor, 64);
    if (batch.empty()) co_await events.wait_for_more(project, events.latest(project));
    for (const auto& event : batch) {
      co_await exchange.write_line(lifecycle_view(event));
      cursor = event.cursor;
    }
  }
}

}  // namespace

Task<> read_events(Api& api, Exchange& exchange) {
  service::Events& events = api.service.events();
  const std::string& project = exchange.caller.project;
  const auto request = page_request(exchange);
  if (exchange.flag("follow")) {
    co_return co_await exchange.while_connected(follow_events(
        events, exchange, exchange.parameter("after") ? request.after : events.latest(project)));
  }
  Page<EventRecord> page{events.after(project, request.after, request.limit)};
  if (!page.items.empty() && page.items.back().cursor < events.latest(project))
    page.next = page.items.back().cursor;
  co_await exchange.reply(200, page_view(page, lifecycle_view));
}

}  // namespace airlock::server::v1
