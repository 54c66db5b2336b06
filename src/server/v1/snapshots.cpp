#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

api::Snapshot snapshot_view(const SnapshotRecord& record) {
  const MachineSpec& machine = record.maker;
  return {.id = record.id,
          .name = record.name,
          .labels = record.labels,
          .created_at = {record.created_at},
          .expires_at = api::Time::of(record.expires_at),
          .sandbox = record.sandbox,
          .template_ = record.heritage.template_name,
          .template_digest = record.heritage.template_digest,
          .cpus = machine.cpus,
          .memory_mib = machine.memory_mib,
          .disk_mib = machine.disk_mib,
          .engine = machine.engine,
          .engine_version = machine.engine_version,
          .damage = record.heritage.damage};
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

Task<> create_snapshot(Context& context, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<api::CreateSnapshot>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  const auto record = co_await context.service.snapshots().create(exchange.caller, *sandbox, spec);
  describe_call(exchange, record);
  co_await exchange.reply(201, to_json(snapshot_view(record)));
}

Task<> import_snapshot(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kImportSnapshot);
  api::CreateSnapshot spec{.name = query.name, .ttl_ms = query.ttl_ms};
  for (const auto& [key, value] : parse_labels(query.label)) spec.labels[key] = value.value_or("");
  const auto record =
      co_await context.service.snapshots().import_from(exchange.caller, spec, body_of(exchange));
  describe_call(exchange, record);
  co_await exchange.reply(201, to_json(snapshot_view(record)));
}

Task<> list_snapshots(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kListSnapshots);
  const SnapshotFilter filter{query.sandbox, parse_labels(query.label)};
  const auto page =
      co_await context.service.snapshots().list(exchange.caller.project, filter, page_request(exchange));
  co_await exchange.reply(200, page_view(page, snapshot_view));
}

Task<> get_snapshot(Context& context, Exchange& exchange) {
  const auto record =
      co_await context.service.snapshots().find(exchange.caller.project, snapshot_in(exchange));
  co_await exchange.reply(200, to_json(snapshot_view(record)));
}

Task<> remove_snapshot(Context& context, Exchange& exchange) {
  describe_call(exchange,
                co_await context.service.snapshots().find(exchange.caller.project, snapshot_in(exchange)));
  co_await context.service.snapshots().remove(exchange.caller.project, snapshot_in(exchange),
                                              Cause::request_of(exchange.caller));
  co_await exchange.reply_no_content();
}

Task<> export_snapshot(Context& context, Exchange& exchange) {
  describe_call(exchange,
                co_await context.service.snapshots().find(exchange.caller.project, snapshot_in(exchange)));
  co_await context.service.snapshots().export_to(
      exchange.caller.project, snapshot_in(exchange),
      std::bind_front(send_piece, std::ref(exchange), "application/octet-stream"));
  co_await exchange.end_stream();
}

}  // namespace airlock::server::v1
