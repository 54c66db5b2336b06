// `airlock audit`. Records are left as JSON, since a newer daemon may have kinds that this program lacks.
#include <map>

#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

std::string traffic_text(const json::value& record, const std::string& kind) {
  const std::string place = text_of(record, "host") + ":" + text_of(record, "port") + text_of(record, "path");
  if (kind != "approval" && text_of(record, "host").empty() && record.at("detail").is_null()) return "";
  if (kind == "dns") return text_of(record, "method") + " " + text_of(record, "host");
  if (kind == "request")
    return fmt::format("{} {} {}", text_of(record, "method"), place, text_of(record, "status"));
  if (kind == "approval")
    return fmt::format("{} {} {}", text_of(record, "approval"), text_of(record, "method"), place);
  if (kind != "connection") return text_of(record, "detail");
  const std::string protocol = text_of(record, "protocol");
  return fmt::format("{} {}{}, {} bytes out and {} in", place, protocol,
                     protocol == "tcp" || protocol == "tls" ? " tunnel" : "", text_of(record, "bytes_sent"),
                     text_of(record, "bytes_received"));
}

// Without the fields that are empty.
json::value brief(json::value detail) {
  if (!detail.is_object()) return detail;
  json::object kept;
  for (const auto& [key, value] : detail.get_object()) {
    if (!value.is_null() && value != "" && value != false && value != json::array() && key != "version")
      kept[key] = brief(value);
  }
  return kept;
}

// Only records from a search of several logs say whose they are.
std::string owner_column(const json::value& record) {
  if (!record.as_object().contains("sandbox")) return "";
  const std::string name = text_of(record, record.at("sandbox_name").is_null() ? "sandbox" : "sandbox_name");
  return fmt::format("{:<23}  ", name.empty() ? "(project)" : name);
}

std::string audit_line(json::value record) {
  const std::string kind = text_of(record, "kind");
  record.as_object()["detail"] = brief(record.at("detail"));
  Strings words{text_of(record, "action"), traffic_text(record, kind)};
  for (const auto& secret : record.at("secrets").as_array())
    words.push_back((kind == "secret" ? "" : "+") + std::string(secret.as_string()));
  if (const json::value* refs = record.as_object().if_contains("refs")) {
    for (const auto& update : refs->as_array()) words.push_back(text_of(update, "ref"));
  }
  if (const json::value* tokens = record.as_object().if_contains("tokens"))
    words.push_back(fmt::format("{} {} tokens in and {} out", text_of(record, "model"),
                                text_of(*tokens, "input"), text_of(*tokens, "output")));
  if (const std::string actor = text_of(record, "actor"); !actor.empty()) words.push_back("by " + actor);
  if (const std::string reason = text_of(record, "reason"); !reason.empty())
    words.push_back("(" + reason + ")");
  if (const json::value* count = record.as_object().if_contains("count"); count != nullptr && *count != 1)
    words.push_back(fmt::format("[{} times]", to_text(*count)));
  std::erase(words, "");
  return fmt::format("{}  {}{:<7}  {:<10}  {}", text_of(record, "time"), owner_column(record),
                     text_of(record, "verdict"), kind, join(words, " "));
}

}  // namespace

void audit(const std::string& sandbox, const AuditOptions& options, const ListOptions& format, bool follow) {
  const api::AuditSearchQuery query{{options.since, options.denied, follow}, options.all, options.labels};
  const auto print = [&](const json::value& record) {
    if (format.quiet && record.at("host") == "") return;
    print_line(format.json ? compact_json(record)
                           : printable(format.quiet ? text_of(record, "host") : audit_line(record)));
  };
  const auto read = [&](const auto& target, const std::function<void(const json::value&)>& take) {
    if (!follow) return connect().for_each(target, take);
    auto records = connect().open(target);
    while (const auto record = records.read_line()) take(*record);
  };
  if (!sandbox.empty()) return read(api::kReadAudit(sandbox).with(query), print);
  const auto target = api::kReadProjectAudit().with(query);
  if (follow || !query.reads_all_logs()) return read(target, print);
  // The daemon sends one log after another.
  std::multimap<std::string, json::value> by_time;
  read(target, [&](const json::value& record) { by_time.emplace(text_of(record, "time"), record); });
  for (const auto& [time, record] : by_time) print(record);
}

}  // namespace airlock::cli
