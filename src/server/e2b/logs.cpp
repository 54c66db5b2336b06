// A sandbox's logs, which here are the records of its audit log.
#include <deque>

#include "server/e2b/handlers.h"

namespace airlock::server::e2b {
namespace {

json::object entry_of(const json::object& record) {
  json::object fields;
  std::vector<std::string> words;
  for (const char* name : {"kind", "action", "method", "host", "path", "verdict", "reason", "detail"}) {
    const json::value* value = record.if_contains(name);
    if (value == nullptr || value->is_null() || *value == "") continue;
    words.push_back(value->is_string() ? std::string(value->get_string()) : to_text(*value));
    fields[name] = words.back();
  }
  return {{"timestamp", record.at("time")},
          {"level", record.at("verdict") == "allowed" ? "info" : "warn"},
          {"message", printable(join(words, " "))},
          {"fields", std::move(fields)}};
}

}  // namespace

Task<> get_logs(Adapter& adapter, Exchange& exchange) {
  const bool is_v2 = exchange.request().target.starts_with("/v2/");
  const bool backward = exchange.parameter("direction") == "backward";
  const auto cursor =
      static_cast<int64_t>(exchange.number(is_v2 ? "cursor" : "start", backward ? INT64_MAX : 0));
  const size_t limit = std::min<size_t>(exchange.number("limit", 1000), 1000);
  const std::string level = exchange.parameter("level").value_or("");
  const std::string wanted = exchange.parameter("search").value_or("");
  Handle living;
  const std::string id = co_await adapter.service.sandboxes().find_audit_log(
      exchange.caller.project, exchange.path_parameters.at("id"), living);
  auto search =
      adapter.service.search_audit({exchange.caller.project, id, {.since = backward ? 0 : cursor}}, "");

  std::deque<json::object> entries;
  for (bool more = true; more && (backward || entries.size() < limit);) {
    const service::AuditPage page = co_await search.read(1000);
    more = page.next.has_value();
    for (const auto& record : page.records) {
      json::object entry = entry_of(record);
      if (level == "error" || (level == "warn" && entry.at("level") != "warn") ||
          !contains(entry.at("message").as_string(), wanted) ||
          (backward && parse_time(std::string(record.at("time").as_string())) > cursor))
        continue;
      entries.insert(backward ? entries.begin() : entries.end(), std::move(entry));
      if (entries.size() > limit) entries.pop_back();
    }
  }
  const json::array all(entries.begin(), entries.end());
  if (is_v2) co_return co_await exchange.reply(200, json::object{{"logs", all}});
  json::array lines;
  for (const auto& entry : entries)
    lines.push_back(json::object{{"timestamp", entry.at("timestamp")}, {"line", to_text(entry)}});
  co_await exchange.reply(200, json::object{{"logs", lines}, {"logEntries", all}});
}

}  // namespace airlock::server::e2b
