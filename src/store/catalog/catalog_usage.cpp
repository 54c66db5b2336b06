// The part of Catalog that concerns usage records.
#include "base/clock.h"
#include "store/catalog/catalog.h"
#include "store/catalog/rows.h"

namespace airlock::store {

// Call it in a transaction. `edit` gets an empty record if there is none, and may leave that empty.
void Catalog::edit_usage(const SandboxRecord& sandbox, const std::function<void(StoredUsageRecord&)>& edit) {
  const auto old = database_.query("SELECT record FROM usage_records WHERE sandbox = ?", {sandbox.id});
  auto usage = first_record<StoredUsageRecord>(old).value_or(StoredUsageRecord());
  edit(usage);
  if (usage.sandbox.empty()) return;
  // The table of tokens forgets a sandbox a day after its removal.
  usage.totals.tokens = token_usage(sandbox.id, {}).by_model;
  database_.query(
      "INSERT INTO usage_records (project, sandbox, changed_at, removed_at, record) VALUES (?, ?, ?, ?, ?) "
      "ON CONFLICT (sandbox) DO UPDATE SET changed_at = excluded.changed_at, removed_at = "
      "excluded.removed_at, record = excluded.record",
      {sandbox.project, sandbox.id, now_ms(), nullable(usage.removed_at),
       old.empty() ? encode(usage) : encode_over(old[0].at(0), usage)});
}

void Catalog::store_usage(const SandboxRecord& sandbox, const UsageReading& reading) {
  change(sandbox.project, {}, [&] {
    const auto status = find_status({}, sandbox.id);
    if (!status || status->host != sandbox.host) return;
    edit_usage(sandbox, [&](StoredUsageRecord& usage) { usage.advance(sandbox, reading, now_ms()); });
  });
}

Page<StoredUsageRecord> Catalog::list_usage(const std::string& project, const UsageFilter& filter,
                                            PageRequest page) {
  std::string condition = "project = ? AND changed_at >= ?";
  Database::Values values{project, filter.updated_since};
  if (filter.sandbox) {
    condition += " AND sandbox = ?";
    values.emplace_back(*filter.sandbox);
  }
  add_labels(database_, filter.labels, condition, values);
  return page_of<StoredUsageRecord>(database_, vault_, "usage_records", condition, values, page);
}

void Catalog::prune_usage(int64_t time) {
  database_.query("DELETE FROM usage_records WHERE removed_at < ?", {time});
}

}  // namespace airlock::store
