#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

json::object snapshot_view(const SnapshotRecord& record) {
  const MachineSpec& maker = record.maker;
  return {{"id", record.id},
          {"name", to_json(record.name)},
          {"labels", to_json(record.labels)},
          {"created_at", format_time(record.created_at)},
          {"expires_at", time_or_null(record.expires_at)},
          {"sandbox", to_json(record.sandbox)},
          {"template", record.heritage.template_name},
          {"template_digest", record.heritage.template_digest},
          {"cpus", maker.cpus},
          {"memory_mib", maker.memory_mib},
          {"disk_mib", maker.disk_mib},
          {"engine", maker.engine},
          {"engine_version", maker.engine_version},
          {"damage", to_json(record.heritage.damage)}};
}

// The call is recorded in the project's log, and in that of the sandbox whose data the snapshot holds.
void describe_call(Exchange& exchange, const SnapshotRecord& snapshot) {
  exchange.call_record.detail = {
      {"snapshot", snapshot.id}, {"name", to_json(snapshot.name)}, {"labels", to_json(snapshot.labels)}};
  exchange.call_record.logs = {""};
  if (snapshot.sandbox) exchange.call_record.logs.push_back(*snapshot.sandbox);
}

const std::string& snapshot_in(const Exchange& exchange) { return exchange.path_parameters.at("snapshot"); }

}  // namespace

Task<> create_snapshot(Api& api, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<service::SnapshotSpec>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  const auto record = co_await api.service.snapshots().create(exchange.caller, *sandbox, spec);
  describe_call(exchange, record);
  co_await exchange.reply(201, snapshot_view(record));
}

Task<> import_snapshot(Api& api, Exchange& exchange) {
  service::SnapshotSpec spec{.name = exchange.parameter("name"),
                             .ttl_ms = static_cast<int64_t>(exchange.number("ttl_ms", 0))};
  for (const auto& [key, value] : labels_in_query(exchange)) spec.labels[key] = value.value_or("");
  const auto record = co_await api.service.snapshots().import_from(exchange.caller, spec, body_of(exchange));
  describe_call(exchange, record);
  co_await exchange.reply(201, snapshot_view(record));
}

Task<> list_snapshots(Api& api, Exchange& exchange) {
  const SnapshotFilter filter{exchange.parameter("sandbox"), labels_in_query(exchange)};
  const auto page =
      co_await api.service.snapshots().list(exchange.caller.project, filter, page_request(exchange));
  co_await exchange.reply(200, page_view(page, snapshot_view));
}

Task<> get_snapshot(Api& api, Exchange& exchange) {
  const auto record = co_await api.service.snapshots().find(exchange.caller.project, snapshot_in(exchange));
  co_await exchange.reply(200, snapshot_view(record));
}

Task<> remove_snapshot(Api& api, Exchange& exchange) {
  describe_call(exchange,
                co_await api.service.snapshots().find(exchange.caller.project, snapshot_in(exchange)));
  co_await api.service.snapshots().remove(exchange.caller.project, snapshot_in(exchange),
                                          Cause::request_of(exchange.caller));
  co_await exchange.reply_no_content();
}

Task<> export_snapshot(Api& api, Exchange& exchange) {
  describe_call(exchange,
                co_await api.service.snapshots().find(exchange.caller.project, snapshot_in(exchange)));
  co_await api.service.snapshots().export_to(
      exchange.caller.project, snapshot_in(exchange),
      std::bind_front(send_piece, std::ref(exchange), "application/octet-stream"));
  co_await exchange.end_stream();
}

}  // namespace airlock::server::v1
