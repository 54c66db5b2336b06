#include "base/units.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

// `ended` returns once nothing more will be written. It polls: all readers together could have only 128
// inotify instances.
Task<> follow_logs(service::AuditSearch& search, Exchange& exchange, service::AuditPage page,
                   Duration interval, std::function<Task<>()> ended) {
  co_await exchange.begin_lines();
  for (bool last_round = false;; page = co_await search.read(1000)) {
    std::string lines;
    for (const auto& record : page.records) lines += to_text(record) + "\n";
    if (!lines.empty()) co_await exchange.write(lines);
    if (page.next) continue;
    if (last_round) co_return co_await exchange.end_stream();
    last_round = !co_await race(sleep_for(interval), ended());
  }
}

Task<> until_ended(service::SandboxHandle sandbox) {
  while (sandbox && !sandbox->is_removed() && sandbox->record().state != SandboxState::dead)
    co_await sandbox->wait_for_change();
}

Task<> send_records(Context& context, Exchange& exchange, const api::AuditSearchQuery& query,
                    std::optional<std::string> log, std::function<Task<>()> ended) {
  const audit::Filter filter{query.since ? std::optional(parse_since(*query.since)) : std::nullopt,
                             query.denied};
  auto search =
      context.service.search_audit({exchange.caller.project, log, filter, parse_labels(query.label)},
                                   exchange.parameter("after").value_or(""));
  auto page = co_await search.read(page_size(exchange));
  if (query.follow)
    co_return co_await exchange.while_connected(follow_logs(
        search, exchange, std::move(page),
        std::max<Duration>(log ? 100ms : 500ms, context.service.audit().least_poll_interval()), ended));
  json::array items;
  for (auto& record : page.records) items.push_back(std::move(record));
  co_await exchange.reply(200, json::object{{"items", std::move(items)}, {"next", to_json(page.next)}});
}

}  // namespace

int64_t parse_since(const std::string& text) {
  constexpr size_t kDateLength = 10;
  try {
    if (!contains(text, "-")) return now_ms() - parse_duration(text).count();
    return parse_time(text.size() == kDateLength ? text + "T00:00:00Z" : text);
  } catch (const Error&) {
    fail(Code::invalid_request,
         "'since' must be a duration such as 2h, a date such as 2026-03-01 or a time such as "
         "2026-03-01T14:00:00Z, not {}",
         quote(text));
  }
}

Task<> read_audit(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kReadAudit);
  service::SandboxHandle living;
  const std::string id = co_await context.service.sandboxes().find_audit_log(
      exchange.caller.project, exchange.path_parameters.at("id"), living);
  co_await send_records(context, exchange, {query}, id, std::bind_front(until_ended, living));
}

Task<> read_project_audit(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kReadProjectAudit);
  co_await send_records(context, exchange, query,
                        query.reads_all_logs() ? std::nullopt : std::optional<std::string>(""), wait_forever);
}

}  // namespace airlock::server::v1
