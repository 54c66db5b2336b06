#include "service/cluster/joining.h"

#include "base/digest.h"
#include "base/random.h"
#include "node/engines/kernels.h"
#include "service/cluster/shared_audit_logs.h"
#include "service/egress/authority.h"
#include "service/templates/templates.h"
#include "store/catalog/rows.h"

namespace airlock::service {
namespace {

constexpr const char* kKernelArtifactSetting = "kernel_artifact";
constexpr std::string_view kKernelArtifactPrefix = "kernel-";

bool has_own_data(store::Catalog& local) {
  return !local.all_sandbox_statuses().empty() || !local.all_snapshots().empty() ||
         !local.all_secrets().empty() || !local.all_keys().empty() || local.all_templates().size() > 1 ||
         !local.all_volumes().empty() || local.all_projects().size() > 1 ||
         !local.list_policies(kDefaultProject, {}).items.empty() ||
         !local.webhooks().all_of(kDefaultProject).empty();
}

// `airlock setup` writes only to a host's own catalog. Whichever host has run it last gives the cluster its
// base template.
void share_base_template(const store::Layout& layout, store::Catalog& local, store::Catalog& shared,
                         store::BucketArtifacts& artifacts) {
  auto own = local.find_template(kDefaultProject, kBaseTemplate);
  const auto kernel = node::current_kernel(local);
  if (!own || !kernel || !fs::exists(layout.layer(own->image))) return;
  const std::string kernel_artifact = std::string(kKernelArtifactPrefix) + *kernel;
  const auto theirs = shared.find_template(kDefaultProject, kBaseTemplate);
  if (theirs &&
      (theirs->created_at >= own->created_at ||
       (theirs->image == own->image && shared.host_setting(kKernelArtifactSetting) == kernel_artifact)))
    return;
  artifacts.put_folder(kernel_artifact, "", layout.kernels() / *kernel);
  shared.set_artifact_setting(kKernelArtifactSetting, kernel_artifact);
  own->image_artifact = artifacts.share_layer("", own->image);
  shared.save(*own);
}

// The files go first, since an upload cannot be a part of a transaction.
class Import {
 public:
  Import(const store::Layout& layout, store::SharedStorage& storage, store::Catalog& local, std::string host)
      : layout_(layout),
        local_(local),
        shared_(storage.catalog()),
        vault_(storage.vault()),
        artifacts_(layout, shared_.database(), storage.bucket(), storage.vault()),
        host_(std::move(host)) {}

  void upload_files() {
    share_base_template(layout_, local_, shared_, artifacts_);
    std::erase_if(templates_, [](const TemplateRecord& record) { return record.name == kBaseTemplate; });
    for (auto& record : templates_) share_layers(artifacts_, record);
    for (const auto& snapshot : snapshots_)
      upload(snapshot.id, snapshot.id, layout_.snapshots() / snapshot.id, snapshot.project);
    for (const auto& volume : volumes_) {
      if (!volume.version.empty())
        upload(volume.name, volume.version, layout_.volumes() / volume.version, volume.project);
    }
    for (auto& sandbox : sandboxes_) {
      sandbox.revision = 0;
      sandbox.last_host = host_;
      sandbox.is_in_bucket = sandbox.state == SandboxState::suspended;
      if (sandbox.is_in_bucket)
        upload(sandbox.id, sandbox.folder, layout_.sandboxes() / sandbox.id / sandbox.folder,
               sandbox.project);
    }
  }

  // Call it in a transaction.
  Imported copy_records() {
    // Quotas come last, since a project may be over one that was lowered.
    for (const auto& project : local_.all_projects()) {
      if (project.name != kDefaultProject) shared_.create_project({project.name});
    }
    for (const auto& key : local_.all_keys()) shared_.save(key);
    for (auto& secret : local_.all_secrets()) {
      if (secret.source) secret.source->host = host_;
      shared_.save(secret);
    }
    copy_rows<PolicyRecord>("policies", {"project", "name"});
    for (const auto& request :
         store::records_in<RequestRecord>(local_.database().query("SELECT record FROM requests")))
      shared_.claim_request(request);
    for (const auto& event : local_.all_events()) shared_.add_event(event);
    // After the events, which would otherwise be sent again.
    copy_rows<WebhookRecord>("webhooks", {"project", "id"});
    copy_rows<WebhookMessage>("webhook_messages", {"webhook", "id", "asking_sandbox"},
                              {"attempts", "due_at", "queued_at"});
    copy_rows<StoredUsageRecord>("usage_records", {"project", "sandbox"}, {"changed_at", "removed_at"});
    copy_rows<BuildRecord>("builds", {"project", "id", "log"});
    for (const auto& record : templates_) shared_.save(record);
    for (const auto& volume : volumes_) shared_.create_volume(volume);
    for (const auto& sandbox : sandboxes_) {
      shared_.create_sandbox(sandbox);
      shared_.release_sandbox(sandbox);
    }
    shared_.copy_tokens_from(local_);
    for (const auto& snapshot : snapshots_) {
      if (!snapshot.is_checkpoint || local_.find_sandbox(snapshot.sandbox.value())) shared_.save(snapshot);
    }
    for (auto& project : local_.all_projects()) {
      project.revision = 0;
      shared_.update(project);
    }
    shared_.set_host_setting(kAuthoritySetting, local_.host_setting(kAuthoritySetting).value());
    return {sandboxes_.size(), snapshots_.size(),           templates_.size(),
            volumes_.size(),   local_.all_secrets().size(), local_.all_keys().size()};
  }

  // The daemon ships their records, as it does all that it finds in its folder.
  void copy_owners_of_logs(const store::Vault& vault) {
    Hosts no_others;
    const AuditLogs local(layout_.audit(), 0ms);
    const SharedAuditLogs shared(layout_, 0ms, shared_.database(), artifacts_, vault, no_others);
    for (const auto& project : local_.all_projects()) {
      for (const auto& id : local.ids_in(project.name, std::nullopt)) {
        if (!id.empty() && !local_.find_sandbox(id))
          shared.note_removal(project.name, id, local.removed_owner(project.name, id));
      }
    }
  }

 private:
  // Copies the column `record`, and the others that are named. A row has a null as empty text, and none of
  // the tables that are copied stores empty text.
  template <class Record>
  void copy_rows(std::string_view table, std::vector<std::string> columns,
                 const std::vector<std::string>& integer_columns = {}) {
    columns.insert(columns.begin(), "record");
    const size_t text_count = columns.size();
    columns.insert(columns.end(), integer_columns.begin(), integer_columns.end());
    const std::string names = join(columns, ", ");
    const std::string marks = join(std::vector<std::string>(columns.size(), "?"), ", ");
    for (auto& row : local_.database().query(fmt::format("SELECT {} FROM {} ORDER BY seq", names, table))) {
      row[0] = store::seal_row<Record>(vault_, std::move(row[0]));
      store::Database::Values values(row.size());
      for (size_t i = 0; i < row.size(); ++i) {
        if (!row[i].empty())
          values[i] = i < text_count ? store::Database::Value(row[i]) : store::integer_at(row, i);
      }
      shared_.database().query(fmt::format("INSERT INTO {} ({}) VALUES ({})", table, names, marks), values);
    }
  }

  void upload(const std::string& owner, const std::string& id, const Path& folder,
              const std::string& project) {
    try {
      artifacts_.put_snapshot(id, folder, {project});
    } catch (const Error& error) {
      fail(error.code(), "cannot upload {}: {}", owner, error.what());
    }
  }

  const store::Layout& layout_;
  store::Catalog& local_;
  store::Catalog& shared_;
  std::optional<store::Vault> vault_;
  store::BucketArtifacts artifacts_;
  std::string host_;
  std::vector<TemplateRecord> templates_ = local_.all_templates();
  std::vector<SnapshotRecord> snapshots_ = local_.all_snapshots();
  std::vector<VolumeRecord> volumes_ = local_.all_volumes();
  std::vector<SandboxRecord> sandboxes_ = local_.all_sandboxes();
};

}  // namespace

void require_matching_cluster(const store::Layout& layout, const store::SharedStorage* storage) {
  const auto identity = store::read_identity(layout);
  if (identity && storage == nullptr)
    fail(Code::wrong_state,
         "{} belongs to a cluster, so its daemon needs the settings database, bucket, key_file and advertise",
         layout.home().native());
  if (storage == nullptr) return;
  if (identity && identity->cluster != storage->cluster_id())
    fail(Code::wrong_state,
         "{} belongs to the cluster {}, which is not in this database: check the setting database, or start "
         "with a new state folder",
         layout.home().native(), identity->cluster);
  if (storage->is_importing())
    fail(Code::wrong_state,
         "a state folder is being moved into this cluster: let airlock cluster import finish, or run it "
         "again");
  if (identity || !fs::exists(layout.catalog())) return;
  if (store::Catalog local(layout.catalog()); has_own_data(local))
    fail(Code::wrong_state,
         "{} has the sandboxes, keys or other data of a single host: make a new cluster of them with airlock "
         "cluster import, or start with a new state folder",
         layout.home().native());
}

void join_cluster(const store::Layout& layout, store::SharedStorage& storage) {
  storage.found(store::Vault::with_new_key(), /*is_importing=*/false);
  if (!store::read_identity(layout))
    store::write_identity(layout, {storage.cluster_id().value(), random_id("host")});
  store::Catalog local(layout.catalog());
  store::BucketArtifacts artifacts(layout, storage.catalog().database(), storage.bucket(), storage.vault());
  share_base_template(layout, local, storage.catalog(), artifacts);
  use_clusters_kernel(layout, local, storage.catalog(), artifacts);
}

void use_clusters_kernel(const store::Layout& layout, store::HostSettings& settings, store::Catalog& catalog,
                         store::BucketArtifacts& artifacts) {
  const auto artifact = catalog.host_setting(kKernelArtifactSetting);
  if (!artifact) return;
  const std::string name = artifact->substr(kKernelArtifactPrefix.size());
  // A kernel that a set-up has just installed here is the next one for the cluster.
  const auto own = node::current_kernel(settings);
  if (own && fs::exists(layout.kernels() / *own) &&
      (own == name || own != settings.host_setting(kKernelArtifactSetting).value_or(*own))) {
    if (own == name) settings.set_host_setting(kKernelArtifactSetting, name);
    return;
  }
  const auto draft = OwnedFolder::temporary(layout.daemon_scratch());
  artifacts.get_folder(*artifact, draft.path() / name);
  const Fd no_setup = lock_file(layout.setup_lock());
  settings.set_host_setting(kKernelArtifactSetting, node::copy_kernel(layout, settings, draft.path() / name));
}

Imported import_into_cluster(const store::Layout& layout, store::SharedStorage& storage) {
  if (store::read_identity(layout))
    fail(Code::wrong_state, "{} belongs to a cluster already", layout.home().native());
  store::Catalog local(layout.catalog());
  for (const auto& sandbox : local.all_sandbox_statuses()) {
    if (!is_at_rest(sandbox.state))
      fail(Code::wrong_state,
           "sandbox {} is {}: run airlock stop --suspend first, without the cluster's settings", sandbox.id,
           name_of(sandbox.state));
  }
  const store::Vault vault(layout.keys());
  const Authority authority(local, vault);
  storage.found(vault, /*is_importing=*/true);
  if (storage.vault().keys() != vault.keys())
    fail(Code::wrong_state,
         "the database has another cluster already: an import needs an empty database and an empty bucket");

  // The same each time, in case only the last step is left.
  const std::string host = "host" + sha256(storage.cluster_id().value()).substr(0, 16);
  Imported counts;
  if (storage.is_importing()) {
    Import import(layout, storage, local, host);
    import.upload_files();
    import.copy_owners_of_logs(vault);
    storage.catalog().database().transaction("schema", [&] {
      counts = import.copy_records();
      storage.end_import();
    });
  }
  store::write_identity(layout, {storage.cluster_id().value(), host});
  for (const auto& snapshot : local.all_snapshots()) remove_tree(layout.snapshots() / snapshot.id);
  remove_tree(layout.volumes());
  return counts;
}

}  // namespace airlock::service
