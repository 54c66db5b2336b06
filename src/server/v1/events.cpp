#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

Task<> follow_events(service::Events& events, Exchange& exchange, int64_t cursor) {
  const std::string& project = exchange.caller.project;
  co_await exchange.begin_lines();
  for (;;) {
    const auto batch = events.after(project, cursor, 64);
    if (batch.empty()) co_await events.wait_for_more(project, events.latest(project));
    for (const auto& event : batch) {
      co_await exchange.write_line(to_json(api::event_view(event)));
      cursor = event.cursor;
    }
  }
}

}  // namespace

Task<> read_events(Context& context, Exchange& exchange) {
  service::Events& events = context.service.events();
  const std::string& project = exchange.caller.project;
  const auto request = page_request(exchange);
  co_await events.catch_up(project);
  if (query_of(exchange, api::kReadEvents).follow) {
    co_return co_await exchange.while_connected(follow_events(
        events, exchange, exchange.parameter("after") ? request.after : events.latest(project)));
  }
  Page<EventRecord> page{events.after(project, request.after, request.limit)};
  if (!page.items.empty() && page.items.back().cursor < events.latest(project))
    page.next = page.items.back().cursor;
  co_await exchange.reply(200, page_view(page, api::event_view));
}

}  // namespace airlock::server::v1
