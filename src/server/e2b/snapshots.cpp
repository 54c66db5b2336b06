// E2B's snapshots. A name moves to the newest that was given it, so it is kept as a label.
#include "model/validation.h"
#include "server/e2b/handlers.h"
#include "server/e2b/settings.h"

namespace airlock::server::e2b {
namespace {

constexpr const char* kNameLabel = "e2b.name";
constexpr const char* kNoMemoryLabel = "e2b.no-memory";

struct SnapshotRequest {
  std::optional<std::string> name;
  std::optional<bool> memory;
};
BOOST_DESCRIBE_STRUCT(SnapshotRequest, (), (name, memory))

json::object view_of(const SnapshotRecord& snapshot) {
  const auto name = snapshot.labels.find(kNameLabel);
  if (name == snapshot.labels.end())
    return {{"snapshotID", snapshot.id + std::string(kDefaultTag)}, {"names", json::array()}};
  const std::string id =
      name->second + std::string(name->second.find(':') == std::string::npos ? kDefaultTag : "");
  return {{"snapshotID", id}, {"names", json::array{json::string(id)}}};
}

Task<std::vector<SnapshotRecord>> all_matching(Adapter& adapter, std::string project, SnapshotFilter filter) {
  co_return (co_await adapter.service.snapshots().list(project, filter, {.limit = INT32_MAX})).items;
}

}  // namespace

bool is_without_memory(const SnapshotRecord& snapshot) { return snapshot.labels.contains(kNoMemoryLabel); }

Task<std::vector<SnapshotRecord>> find_snapshots(Adapter& adapter, std::string project, std::string id) {
  id = without_default_tag(id);
  // A template is the usual case, and has no need of the search by label.
  if (co_await adapter.service.templates().find(project, id)) co_return std::vector<SnapshotRecord>();
  const auto found = co_await adapter.service.snapshots().find_if_present(project, id);
  if (found) co_return std::vector{*found};
  co_return co_await all_matching(adapter, project, {.labels = {{kNameLabel, id}}});
}

Task<> create_snapshot(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<SnapshotRequest>(exchange);
  const std::string& project = exchange.caller.project;
  const Handle sandbox = co_await find_running(adapter, exchange);
  api::CreateSnapshot spec;
  std::vector<SnapshotRecord> older;
  if (body.name) {
    const std::string name = spec.labels[kNameLabel] = without_default_tag(*body.name);
    co_await adapter.service.templates().check_name(project, name);
    if (co_await adapter.service.templates().find(project, name))
      fail(Code::name_taken, "there is already a template named {}", quote(name));
    older = co_await find_snapshots(adapter, project, name);
    if (!older.empty() && (older[0].name == name || older[0].id == name))
      fail(Code::name_taken, "there is already a snapshot named {}", quote(name));
  }
  if (body.memory == false) spec.labels[kNoMemoryLabel] = "true";
  const SnapshotRecord snapshot =
      co_await adapter.service.snapshots().create(exchange.caller, *sandbox, spec);
  for (const auto& old : older)
    co_await try_to("remove the older snapshot " + old.id,
                    adapter.service.snapshots().remove(project, old.id, Cause::request_of(exchange.caller)));
  exchange.call_record.detail = {{"snapshot", snapshot.id}, {"name", to_json(body.name)}};
  exchange.call_record.logs.emplace_back();
  co_await exchange.reply(201, view_of(snapshot));
}

Task<> list_snapshots(Adapter& adapter, Exchange& exchange) {
  SnapshotFilter filter{exchange.parameter("sandboxID")};
  if (const auto name = exchange.parameter("name"))
    filter.labels = {{kNameLabel, without_default_tag(*name)}};
  std::vector<std::pair<std::string, json::object>> items;
  for (const auto& snapshot : co_await all_matching(adapter, exchange.caller.project, filter))
    items.emplace_back(position_of(snapshot.created_at, snapshot.id), view_of(snapshot));
  co_await reply_with_page(exchange, std::move(items), PageOrder::descending);
}

}  // namespace airlock::server::e2b
