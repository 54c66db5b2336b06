// The part of Catalog that concerns sandboxes.
#include "model/lifetime.h"
#include "store/catalog/catalog.h"
#include "store/catalog/rows.h"

namespace airlock::store {
namespace {

SandboxState state_named(const std::string& name) {
  return from_json<SandboxState>(json::value(name), UnknownFields::ignore);
}

std::optional<std::string> unless_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

std::vector<SandboxStatus> statuses_where(Database& database, const std::string& condition,
                                          const Database::Values& values) {
  std::vector<SandboxStatus> statuses;
  for (const auto& row :
       database.query("SELECT project, id, state, seq, host FROM sandboxes WHERE " + condition, values))
    statuses.push_back(
        {row.at(0), row.at(1), state_named(row.at(2)), integer_at(row, 3), unless_empty(row.at(4))});
  return statuses;
}

[[noreturn]] void changed_elsewhere(const std::string& id) {
  fail(Code::sandbox_moved, "sandbox {} was changed or removed by another writer of the catalog", id);
}

std::string artifact_of(const SandboxRecord& sandbox) { return sandbox.is_in_bucket ? sandbox.folder : ""; }

}  // namespace

std::string Catalog::to_stored(const std::string& id, std::string record) const {
  return vault_ ? encode(vault_->seal(record, "sandbox " + id)) : std::move(record);
}

std::string Catalog::from_stored(const std::string& id, std::string stored) const {
  return vault_ ? vault_->open(decode<Sealed>(stored), "sandbox " + id) : std::move(stored);
}

std::vector<SandboxRecord> Catalog::sandboxes_where(const std::string& condition,
                                                    const Database::Values& values) {
  std::vector<SandboxRecord> sandboxes;
  for (auto& row :
       database_.query("SELECT id, record, revision, host FROM sandboxes WHERE " + condition, values)) {
    SandboxRecord& sandbox =
        sandboxes.emplace_back(decode<SandboxRecord>(from_stored(row.at(0), std::move(row.at(1)))));
    sandbox.revision = integer_at(row, 2);
    sandbox.host = unless_empty(row.at(3));
  }
  return sandboxes;
}

void Catalog::create_sandbox(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request) {
  const std::string stored = to_stored(sandbox.id, encode(sandbox));
  change(sandbox.project, {}, [&] {
    // First, so that a retry is not refused for the name or the quota that its first try has taken.
    if (request && claim_request(*request).result != sandbox.id)
      fail(Code::idempotency_conflict, "this idempotency key was used for another request");
    save_unique(database_, "sandbox", sandbox.name,
                "INSERT INTO sandboxes (project, id, name, state, record, host) VALUES (?, ?, ?, ?, ?, ?)",
                {sandbox.project, sandbox.id, nullable(sandbox.name), std::string(name_of(sandbox.state)),
                 stored, nullable(sandbox.host)});
    store_footprint(database_, sandbox.project, sandbox.id, footprint_of(sandbox), QuotaCheck::enforce);
    join_budgets(sandbox);
    attach_volumes(sandbox);
    if (sandbox.is_in_bucket) keep_artifact(sandbox.id, artifact_of(sandbox));
  });
}

void Catalog::update(SandboxRecord& sandbox, const std::optional<EventRecord>& event, QuotaCheck check) {
  change(sandbox.project, event, [&] {
    auto old = database_.query("SELECT record, state FROM sandboxes WHERE id = ? AND revision = ?",
                               {sandbox.id, sandbox.revision});
    if (old.empty()) changed_elsewhere(sandbox.id);
    const std::string stored =
        to_stored(sandbox.id, encode_over(from_stored(sandbox.id, std::move(old[0].at(0))), sandbox));
    save_unique(database_, "sandbox", sandbox.name,
                "UPDATE sandboxes SET name = ?, state = ?, record = ?, host = ?, revision = revision + 1 "
                "WHERE id = ?",
                {nullable(sandbox.name), std::string(name_of(sandbox.state)), stored, nullable(sandbox.host),
                 sandbox.id});
    store_footprint(database_, sandbox.project, sandbox.id, footprint_of(sandbox), check);
    join_budgets(sandbox);
    if (sandbox.is_in_bucket || is_at_rest(state_named(old[0].at(1))))
      keep_artifact(sandbox.id, artifact_of(sandbox));
  });
  ++sandbox.revision;
}

std::optional<SandboxRecord> Catalog::find_sandbox(const std::string& id) {
  auto found = sandboxes_where("id = ?", {id});
  return found.empty() ? std::nullopt : std::optional(std::move(found[0]));
}

std::optional<SandboxStatus> Catalog::find_status(const std::optional<std::string>& project,
                                                  const std::string& id_or_name) {
  auto found =
      project ? statuses_where(database_, "project = ?1 AND (id = ?2 OR name = ?2)", {*project, id_or_name})
              : statuses_where(database_, "id = ?", {id_or_name});
  return found.empty() ? std::nullopt : std::optional(std::move(found[0]));
}

std::optional<std::string> Catalog::find_sandbox_id(const std::string& project,
                                                    const std::string& id_or_name) {
  const auto status = find_status(project, id_or_name);
  return status ? std::optional(status->id) : std::nullopt;
}

std::vector<SandboxStatus> Catalog::list_sandboxes(const std::string& project, int64_t after, size_t limit,
                                                   bool newest_first) {
  return statuses_where(
      database_,
      newest_first ? "project = ? AND seq < ? ORDER BY seq DESC LIMIT ?"
                   : "project = ? AND seq > ? ORDER BY seq LIMIT ?",
      {project, newest_first && after == 0 ? INT64_MAX : after, static_cast<int64_t>(limit)});
}

std::vector<SandboxStatus> Catalog::all_sandbox_statuses() { return statuses_where(database_, "true", {}); }

std::map<std::pair<std::string, SandboxState>, uint64_t> Catalog::count_sandboxes() {
  std::map<std::pair<std::string, SandboxState>, uint64_t> counts;
  for (const auto& row :
       database_.query("SELECT project, state, count(*) FROM sandboxes GROUP BY project, state"))
    counts[{row.at(0), state_named(row.at(1))}] = integer_at(row, 2);
  return counts;
}

std::optional<SandboxRecord> Catalog::claim_sandbox(const std::string& id, const std::string& host) {
  const auto status = find_status({}, id);
  if (status && !status->host) {
    change(status->project, {}, [&] {
      database_.query("UPDATE sandboxes SET host = ?, revision = revision + 1 WHERE id = ? AND host IS NULL",
                      {host, id});
    });
  }
  return find_sandbox(id);
}

void Catalog::release_sandbox(const SandboxRecord& sandbox) {
  change(sandbox.project, {}, [&] {
    database_.query(
        "UPDATE sandboxes SET host = NULL, due_at = ?, revision = revision + 1 WHERE id = ? AND revision = ?",
        {nullable(due_time_of(sandbox, now_ms())), sandbox.id, sandbox.revision});
  });
}

std::vector<SandboxRecord> Catalog::sandboxes_of(const std::string& host) {
  return sandboxes_where("host = ?", {host});
}

std::vector<std::string> Catalog::sandbox_ids_of(const std::string& host) {
  std::vector<std::string> ids;
  for (auto& status : statuses_where(database_, "host = ?", {host})) ids.push_back(std::move(status.id));
  return ids;
}

void Catalog::set_due_time(const std::string& id, std::optional<int64_t> time) {
  database_.query("UPDATE sandboxes SET due_at = ?2 WHERE id = ?1 AND due_at IS DISTINCT FROM ?2",
                  {id, nullable(time)});
}

std::vector<std::string> Catalog::sandboxes_due_by(int64_t time) {
  std::vector<std::string> ids;
  for (const auto& row :
       database_.query("SELECT id FROM sandboxes WHERE due_at <= ? AND host IS NULL", {time}))
    ids.push_back(row.at(0));
  return ids;
}

std::vector<SandboxRecord> Catalog::all_sandboxes() { return sandboxes_where("true ORDER BY seq", {}); }

void Catalog::remove_sandbox(const SandboxRecord& sandbox, RequestKey key,
                             const std::optional<EventRecord>& event,
                             const std::optional<UsageReading>& last_reading) {
  change(sandbox.project, event, [&] {
    const auto removed = database_.query("DELETE FROM sandboxes WHERE id = ? RETURNING host", {sandbox.id});
    if (!removed.empty() && unless_empty(removed[0].at(0)) != sandbox.host) changed_elsewhere(sandbox.id);
    if (key == RequestKey::release) database_.query("DELETE FROM requests WHERE result = ?", {sandbox.id});
    database_.query("UPDATE snapshots SET due_at = 0 WHERE sandbox = ? AND is_checkpoint = 1", {sandbox.id});
    remove_footprint(database_, sandbox.project, sandbox.id);
    edit_usage(sandbox, [&](StoredUsageRecord& usage) {
      if (!event && usage.sandbox.empty()) return;
      usage.removed_at = now_ms();
      usage.advance(sandbox, last_reading, *usage.removed_at);
    });
    leave_budgets(sandbox);
    release_volumes(sandbox);
    keep_artifact(sandbox.id, "");
  });
}

}  // namespace airlock::store
