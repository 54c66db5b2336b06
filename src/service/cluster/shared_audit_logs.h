// A cluster's audit logs. Shims and daemons append to local files as on a single host. Each daemon ships
// those to the end of the cluster's logs, and copies the logs that it is asked to read.
#pragma once

#include "service/cluster/hosts.h"
#include "service/events/audit_logs.h"
#include "store/artifacts/s3/bucket_artifacts.h"
#include "store/catalog/audit_table.h"

namespace airlock::service {

class SharedAuditLogs final : public AuditLogs {
 public:
  // It is told what each log takes up, after a shipment.
  using Observer = std::function<void(const std::string& id, uint64_t stored_bytes)>;

  SharedAuditLogs(const store::Layout& layout, Duration retention, store::Database& database,
                  store::BucketArtifacts& artifacts, const store::Vault& vault, Hosts& hosts)
      : AuditLogs(layout.audit(), retention),
        scratch_(layout.daemon_scratch()),
        table_(database),
        artifacts_(artifacts),
        vault_(vault),
        hosts_(hosts) {}

  audit::Reader open(const std::string& project, const std::string& id, int64_t offset,
                     audit::Filter filter = {}) const override;
  audit::Reader open_recent(const std::string& project, const std::string& id) const override;
  std::vector<std::string> ids_in(const std::string& project, std::optional<int64_t> since) const override;
  void note_removal(const std::string& project, const std::string& id, const LogOwner& owner) const override;
  LogOwner removed_owner(const std::string& project, const std::string& id) const override;
  std::optional<std::string> find_removed(const std::string& project,
                                          const std::string& id_or_name) const override;
  void set_aside(const std::string& project) const override { table_.set_aside(project); }
  Task<> ship(std::string project) override;
  Task<> gather(std::string project) override { return hosts_.gather_audit_records(std::move(project)); }
  uint64_t shipped_bytes(const std::string& project, const std::string& id) const override;
  Duration least_poll_interval() const override { return 500ms; }

  void set_observer(Observer observer) { observer_ = std::move(observer); }
  Task<> ship_all();
  // These four block.
  // Sets aside this host's unshipped records of the projects that are not among these, even under the same
  // name.
  void set_aside_all_but(const std::vector<ProjectRecord>& projects) const;
  std::map<std::string, int64_t> ship_now(const std::string& project);
  void remove_expired() const;
  void drop_unused_copies() const;

 private:
  Path copies() const { return scratch_ / "audit"; }
  store::AuditChunk store_chunk(const std::string& project, const Path& file);
  std::string read_chunk(const std::string& project, const store::AuditChunk& chunk) const;

  Path scratch_;
  mutable store::AuditTable table_;
  store::BucketArtifacts& artifacts_;
  const store::Vault& vault_;
  Hosts& hosts_;
  Observer observer_;
  std::map<std::string, AsyncMutex> shipping_;  // By project.
};

}  // namespace airlock::service
