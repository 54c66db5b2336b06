#include "store/catalog/host_table.h"

namespace airlock::store {
namespace {

std::string lock_of_host(const std::string& id) { return "host " + id; }

}  // namespace

bool HostTable::renew(const HostRecord& host, const Renewal& renewal) {
  bool was_lost = false;
  database_.transaction(lock_of_host(host.id), [&] {
    was_lost = !database_.query("SELECT 1 FROM hosts WHERE id = ? AND is_lost", {host.id}).empty();
    database_.query(
        "INSERT INTO hosts AS old VALUES (?1, ?2, now_ms(), now_ms(), now_ms() + ?3, now_ms() + ?4, ?5) ON "
        "CONFLICT (id) DO UPDATE SET record = ?2, renewed_at = excluded.renewed_at, lease_ends_at = "
        "excluded.lease_ends_at, lost_after = excluded.lost_after, applied_revision = "
        "greatest(old.applied_revision, ?5), is_lost = false",
        {host.id, encode(host), renewal.lease.count(), renewal.lost_after.count(), renewal.applied_revision});
  });
  return was_lost;
}

std::vector<HostStatus> HostTable::all() {
  std::vector<HostStatus> hosts;
  for (const auto& row : database_.query(
           "SELECT record, joined_at, renewed_at, lease_ends_at > now_ms(), lost_after < now_ms(), is_lost, "
           "is_draining, applied_revision FROM hosts ORDER BY joined_at, id")) {
    const auto is_true = [&](size_t column) { return row.at(column) == "t"; };
    hosts.push_back({decode<HostRecord>(row.at(0)), integer_at(row, 1), integer_at(row, 2), is_true(3),
                     is_true(4), is_true(5), is_true(6), integer_at(row, 7)});
  }
  return hosts;
}

void HostTable::set_draining(const std::string& id, bool is_draining) {
  database_.query("UPDATE hosts SET is_draining = (? = 1) WHERE id = ?", {int64_t{is_draining}, id});
}

bool HostTable::declare_lost(const std::string& id) {
  bool is_news = false;
  database_.transaction(lock_of_host(id), [&] {
    is_news = !database_
                   .query(
                       "UPDATE hosts SET is_lost = true WHERE id = ? AND NOT is_lost AND lost_after < "
                       "now_ms() RETURNING id",
                       {id})
                   .empty();
  });
  return is_news;
}

bool HostTable::while_lost(const std::string& id, const std::function<void()>& work) {
  bool is_lost = false;
  database_.transaction(lock_of_host(id), [&] {
    is_lost = !database_.query("SELECT 1 FROM hosts WHERE id = ? AND is_lost", {id}).empty();
    if (is_lost) work();
  });
  return is_lost;
}

void HostTable::prune() {
  database_.query(
      "DELETE FROM hosts WHERE is_lost AND lost_after < now_ms() - ? AND NOT EXISTS (SELECT 1 FROM sandboxes "
      "WHERE host = hosts.id)",
      {Duration(std::chrono::days(7)).count()});
}

}  // namespace airlock::store
