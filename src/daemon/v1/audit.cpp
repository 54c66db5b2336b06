#include "base/units.h"
#include "daemon/v1/handlers.h"
#include "sandbox/audit_search.h"

namespace airlock::daemon::v1 {
namespace {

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

// `ended` returns once nothing more will be written. It polls: all readers together could have only 128
// inotify instances.
Task<> follow_logs(sandbox::AuditSearch& search, Exchange& exchange, sandbox::AuditPage page,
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

Task<> until_ended(sandbox::Service::Handle sandbox) {
  while (sandbox && !sandbox->life().is_removed() && sandbox->record().state != store::SandboxState::dead)
    co_await sandbox->life().wait_for_change(sandbox->life().revision());
}

Task<> send_records(Api& api, Exchange& exchange, std::optional<std::string> log,
                    std::function<Task<>()> ended) {
  const auto since = exchange.parameter("since");
  const audit::Filter filter{since ? std::optional(parse_since(*since)) : std::nullopt,
                             exchange.flag("denied")};
  sandbox::AuditSearch search(api.host.audit, api.service.all(),
                              {exchange.caller.project, log, filter, labels_in_query(exchange)},
                              exchange.parameter("after").value_or(""));
  auto page = co_await search.read(page_size(exchange));
  if (exchange.flag("follow"))
    co_return co_await exchange.while_connected(
        follow_logs(search, exchange, std::move(page), log ? 100ms : 500ms, ended));
  json::array items;
  for (auto& record : page.records) items.push_back(std::move(record));
  co_await exchange.reply(200, json::object{{"items", std::move(items)}, {"next", to_json(page.next)}});
}

}  // namespace

Task<> read_audit(Api& api, Exchange& exchange) {
  sandbox::Service::Handle living;
  const std::string id =
      co_await api.service.find_audit_log(exchange.caller.project, exchange.path_parameters.at("id"), living);
  co_await send_records(api, exchange, id, std::bind_front(until_ended, living));
}

Task<> read_project_audit(Api& api, Exchange& exchange) {
  const bool reads_all = exchange.flag("all") || exchange.flag("denied") ||
                         exchange.query.contains("since") || exchange.query.contains("label");
  co_await send_records(api, exchange, reads_all ? std::nullopt : std::optional<std::string>(""),
                        wait_forever);
}

}  // namespace airlock::daemon::v1
