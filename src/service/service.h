// The whole of Airlock's work on one state folder, and all that a front end knows of it. This class only
// joins the parts, each of which takes the few others that it uses.
#pragma once

#include "service/cluster/cluster.h"
#include "service/egress/policy_service.h"
#include "service/events/audit_search.h"
#include "service/secrets/secret_service.h"
#include "service/storage/backup.h"
#include "service/templates/images.h"
#include "service/tenancy/project_service.h"
#include "service/tenancy/sessions.h"
#include "service/volumes/volume_files.h"
#include "store/artifacts/local_artifacts.h"

namespace airlock::service {

// The operator's choices.
struct ServiceOptions {
  std::optional<uint64_t> max_running;
  size_t pool = 128;
  std::optional<std::string> ceiling_file;
  Duration audit_retention = std::chrono::days(30);
  uint64_t audit_limit_bytes = wire::kDefaultAuditLimit;
  node::NodeOptions node;
  ImageOptions images;
  ClusterOptions cluster;
  OpenIdOptions openid;
  // For a console whose port the daemon has chosen. Once the daemon has stopped, another user of the host can
  // take that port, and an open tab would send that user its session.
  bool sessions_end_with_daemon = false;
};

struct EngineInfo {
  std::string name;
  std::string version;
  bool uses_kvm = false;
};

struct HostLoad {
  std::string engine;  // Empty until one has been chosen.
  uint64_t free_disk_bytes = 0;
  uint64_t available_memory_mib = 0;
  uint64_t max_running = 0;
};

class Service {
 public:
  // Only the holder of the daemon's lock may make one. That blocks, and throws if sandboxes could not run.
  Service(const store::Layout& layout, node::Backend& backend, const ServiceOptions& options,
          const Executor& executor);

  // Takes over from an earlier daemon, and begins the work in the background.
  Task<> start();
  // Ends that work. Sandboxes run on. It must be awaited, also if start() has failed.
  Task<> shut_down();

  Registry& sandboxes() { return sandboxes_; }
  Launcher& launcher() { return launcher_; }
  Snapshots& snapshots() { return snapshots_; }
  Templates& templates() { return templates_; }
  Volumes& volumes() { return volumes_; }
  Images& images() { return images_; }
  BuildLogs& build_logs() { return build_logs_; }
  SecretService& secrets() { return secret_service_; }
  PolicyService& policies() { return policy_service_; }
  Approvals& approvals() { return approvals_; }
  ProjectService& projects() { return project_service_; }
  Keys& keys() { return keys_; }
  Sessions& sessions() { return sessions_; }
  OpenIdProvider& openid() { return openid_; }
  Events& events() { return events_; }
  Webhooks& webhooks() { return webhooks_; }
  AuditLogs& audit() { return *audit_; }
  // Null on a single host.
  Cluster* cluster() { return cluster_.get(); }
  // AuditSearch describes the arguments.
  AuditSearch search_audit(AuditQuery query, std::string_view after) {
    return {sandbox_store_, std::move(query), after};
  }
  Storage& storage() { return storage_; }

  Task<Footprint> usage_of(std::string project);
  Task<Page<StoredUsageRecord>> list_usage(std::string project, UsageFilter filter, PageRequest page);
  // On whichever host has it. It does nothing if the sandbox has been removed already.
  Task<> remove_sandbox(Actor actor, std::string id);
  Task<> remove_project(std::string name);
  // See backup.h.
  Task<> back_up(WithoutMemory without_memory, Snapshots::AsyncSink sink);

  // Keeps sandboxes from being given the port that was opened for the console.
  void reserve_console_port(uint16_t port) { policies_.set_console_port(port); }

  // The first call runs the trial boots. Throws if `airlock setup` has not been run.
  Task<EngineInfo> engine();
  // Throws what would keep a sandbox from being made.
  Task<> require_ready();
  Task<HostLoad> measure_load();

 private:
  Task<> prune_regularly();

  // In a cluster, this has only the host's own settings.
  store::Catalog local_catalog_;
  store::Catalog& catalog_;
  store::Vault vault_;
  std::unique_ptr<Hosts> hosts_;
  std::unique_ptr<store::ArtifactStore> artifacts_;
  Authority authority_;
  node::Node node_;
  node::Pool pool_;
  Events events_;
  std::unique_ptr<AuditLogs> audit_;
  Projects projects_;
  Quotas quotas_;
  Keys keys_;
  Sessions sessions_;
  OpenIdProvider openid_;
  Secrets secrets_;
  HeaderRules header_rules_;
  Policies policies_;
  GatewaySettings gateway_settings_;
  Webhooks webhooks_;
  Approvals approvals_;
  Templates templates_;
  Snapshots snapshots_;
  VolumeStore volume_store_;
  SandboxStore sandbox_store_;
  Registry sandboxes_;
  Volumes volumes_;
  Launcher launcher_;
  Storage storage_;
  BuildLogs build_logs_;
  Images images_;
  TokenRenewals token_renewals_;
  SecretService secret_service_;
  PolicyService policy_service_;
  ProjectService project_service_;
  std::unique_ptr<Cluster> cluster_;
  TaskGroup background_;
};

}  // namespace airlock::service
