#include "service/service.h"

namespace airlock::service {
namespace {

// Even an idle guest wakes now and then, and at about twice this many an emulator gets nothing else done.
constexpr uint64_t kGuestsForEachCpu = 64;
// Long enough for the bill of a quarter.
constexpr Duration kUsageRetention = std::chrono::days(100);

std::unique_ptr<Hosts> make_hosts(const store::Layout& layout, const ClusterOptions& cluster) {
  if (cluster.storage == nullptr) return std::make_unique<Hosts>();
  return std::make_unique<Membership>(cluster, store::read_identity(layout).value().host);
}

std::unique_ptr<store::ArtifactStore> make_artifact_store(const store::Layout& layout,
                                                          store::SharedStorage* shared) {
  if (shared == nullptr) return std::make_unique<store::LocalArtifacts>(layout);
  return std::make_unique<store::BucketArtifacts>(layout, shared->catalog().database(), shared->bucket(),
                                                  shared->vault());
}

std::unique_ptr<AuditLogs> make_audit_logs(const store::Layout& layout, const ServiceOptions& options,
                                           store::ArtifactStore& artifacts, Hosts& hosts) {
  store::SharedStorage* shared = options.cluster.storage;
  if (shared == nullptr) return std::make_unique<AuditLogs>(layout.audit(), options.audit_retention);
  return std::make_unique<SharedAuditLogs>(layout, options.audit_retention, shared->catalog().database(),
                                           dynamic_cast<store::BucketArtifacts&>(artifacts), shared->vault(),
                                           hosts);
}

// Any host may have removed a template.
Task<> sweep_regularly(Storage& storage) {
  for (;;) {
    co_await sleep_for(10min);
    co_await storage.sweep();
  }
}

}  // namespace

Service::Service(const store::Layout& layout, node::Backend& backend, const ServiceOptions& options,
                 const Executor& executor)
    : local_catalog_(layout.catalog()),
      catalog_(options.cluster.storage != nullptr ? options.cluster.storage->catalog() : local_catalog_),
      vault_(options.cluster.storage != nullptr ? options.cluster.storage->vault()
                                                : store::Vault(layout.keys())),
      hosts_(make_hosts(layout, options.cluster)),
      artifacts_(make_artifact_store(layout, options.cluster.storage)),
      authority_(catalog_, vault_),
      node_(layout, backend, local_catalog_, *artifacts_, options.node, authority_.root(),
            [this] { return find_template(catalog_, kDefaultProject, kBaseTemplate).image; }),
      pool_(node_, options.pool),
      events_(catalog_),
      audit_(make_audit_logs(layout, options, *artifacts_, *hosts_)),
      projects_(catalog_),
      quotas_(projects_,
              options.max_running.value_or(kGuestsForEachCpu * node::Capacity::measure(layout).cpus),
              node::available_memory_mib),
      keys_(catalog_, *audit_, *hosts_),
      sessions_(catalog_, keys_, projects_, *audit_, *hosts_, options.openid,
                options.sessions_end_with_daemon),
      openid_(options.openid, layout.upstream_roots(), options.images.proxy_env),
      secrets_(catalog_, vault_),
      header_rules_(catalog_, vault_, secrets_),
      policies_(catalog_, local_catalog_, projects_, secrets_, options.ceiling_file,
                /*any_host_is_unchecked=*/options.node.proxy && !options.node.proxy->any_host,
                options.node.daemon_ports),
      gateway_settings_(authority_, secrets_, header_rules_, policies_, *audit_, options.audit_limit_bytes),
      webhooks_(catalog_, vault_, policies_, events_, *hosts_, node_.shims().egress()),
      approvals_(policies_, *audit_, webhooks_),
      templates_(node_, catalog_, quotas_, events_, *audit_),
      snapshots_(node_, catalog_, quotas_, events_),
      volume_store_(node_, catalog_, quotas_, events_),
      sandbox_store_(catalog_, events_, *audit_, *hosts_, volume_store_),
      sandboxes_(node_, sandbox_store_, gateway_settings_, approvals_, snapshots_, quotas_, executor),
      volumes_(volume_store_, sandboxes_, sandbox_store_),
      launcher_(sandboxes_, node_, pool_, templates_, snapshots_, volumes_, policies_, quotas_, *hosts_),
      storage_(node_, local_catalog_, catalog_, templates_, pool_),
      build_logs_(catalog_, vault_),
      images_(node_, templates_, launcher_, storage_, quotas_, policies_, build_logs_, options.images),
      token_renewals_(catalog_, secrets_, policies_, events_, *hosts_, node_.shims().egress()),
      secret_service_(secrets_, token_renewals_, *audit_, sandboxes_, *hosts_, executor),
      policy_service_(policies_, secrets_, header_rules_, *audit_),
      project_service_(projects_, policies_, *audit_, sandboxes_.loaded(), *hosts_),
      background_(executor) {
  if (!hosts_->is_cluster()) return;
  quotas_.set_shared_usage([this](std::string project) { return usage_of(std::move(project)); });
  const Cluster::Parts parts{dynamic_cast<Membership&>(*hosts_),
                             catalog_,
                             local_catalog_,
                             dynamic_cast<store::BucketArtifacts&>(*artifacts_),
                             dynamic_cast<SharedAuditLogs&>(*audit_),
                             node_,
                             sandboxes_,
                             approvals_,
                             keys_,
                             sessions_,
                             projects_,
                             quotas_,
                             events_};
  cluster_ = std::make_unique<Cluster>(parts, options.audit_limit_bytes, executor);
}

Task<> Service::start() {
  co_await node_.recover();
  co_await (cluster_ ? cluster_->join() : offload_query([&] { catalog_.rebuild_derived_rows(); }));
  co_await offload([&] { templates_.boot_snapshots().prune(); });
  co_await snapshots_.recover();
  co_await templates_.recover();
  co_await volume_store_.recover();
  co_await sandboxes_.recover();
  background_.spawn(keep_running("expire snapshots", [this] { return snapshots_.run_expiry_loop(); }));
  background_.spawn(keep_running("expire keys", [this] { return keys_.run_expiry_loop(); }));
  background_.spawn(keep_running("expire sessions", [this] { return sessions_.run_expiry_loop(); }));
  background_.spawn(pool_.run());
  background_.spawn(webhooks_.run());
  background_.spawn(keep_running("prune old records", [this] { return prune_regularly(); }));
  co_await secret_service_.start();
  co_await storage_.sweep();
  if (!cluster_) co_return;
  background_.spawn(sweep_regularly(storage_));
  co_await cluster_->start();
}

Task<Footprint> Service::usage_of(std::string project) {
  co_return cluster_ ? co_await offload_query([&] { return catalog_.usage_of(project); })
                     : quotas_.usage(project);
}

Task<Page<StoredUsageRecord>> Service::list_usage(std::string project, UsageFilter filter, PageRequest page) {
  return sandbox_store_.query(&store::Catalog::list_usage, std::move(project), std::move(filter), page);
}

Task<> Service::remove_sandbox(Actor actor, std::string id) {
  if (cluster_) co_return co_await cluster_->remove_sandbox(actor, id);
  if (const auto sandbox = co_await sandboxes_.find_by_id(id)) co_await sandbox->remove(actor);
}

// The first round comes soon, since a daemon that is started on demand may not run for long.
Task<> Service::prune_regularly() {
  for (Duration wait = 5min;; wait = 1h) {
    co_await sleep_for(wait);
    if (!hosts_->is_caretaker()) continue;
    co_await sandbox_store_.query(&store::Catalog::prune_usage, now_ms() - kUsageRetention.count());
    co_await webhooks_.prune();
  }
}

Task<> Service::shut_down() {
  co_await secret_service_.stop();
  co_await background_.stop();
  co_await keys_.store_last_uses();
  co_await sandboxes_.shut_down();
  if (cluster_) co_await cluster_->shut_down();
  co_await try_to("empty the pool", pool_.drain());
}

Task<> Service::remove_project(std::string name) {
  co_await project_service_.remove(name);
  events_.forget(name);
  // This frees its cached build steps.
  co_await storage_.prune(Pruning::unused);
}

Task<> Service::back_up(WithoutMemory without_memory, Snapshots::AsyncSink sink) {
  if (cluster_)
    fail(Code::wrong_state,
         "a cluster is backed up through its database and its bucket, as docs/cluster.md describes");
  return write_backup({node_, catalog_, *audit_, templates_, snapshots_, sandboxes_, volumes_, volume_store_},
                      std::move(without_memory), std::move(sink));
}

Task<EngineInfo> Service::engine() {
  const vm::Engine& chosen = *(co_await node_.choose_engine()).engine;
  co_return EngineInfo{chosen.name(), chosen.version(), chosen.uses_kvm()};
}

Task<> Service::require_ready() {
  if (cluster_ && !cluster_->membership().has_lease())
    fail(Code::unavailable, "this host has no lease from the cluster's database");
  co_await node_.choose_engine();
  co_await templates_.get(kDefaultProject, kBaseTemplate);
  co_await offload([&] { node_.disk().promise(0); });
}

Task<HostLoad> Service::measure_load() {
  const uint64_t free_bytes = co_await storage_.free_bytes();
  const auto& choice = node_.engines().choice();
  co_return HostLoad{choice ? choice->engine->name() : "", free_bytes, node::available_memory_mib(),
                     quotas_.max_guests()};
}

}  // namespace airlock::service
