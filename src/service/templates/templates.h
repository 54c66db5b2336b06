// Templates: names for an image and its settings. A name can be moved or removed at any time, since sandboxes
// and snapshots have links of their own to the image, and whoever is about to make one holds the template
// meanwhile.
#pragma once

#include <mutex>

#include "node/pool/boot_snapshots.h"
#include "service/events/audit_logs.h"
#include "service/events/events.h"
#include "service/tenancy/quotas.h"

namespace airlock::service {

class Templates {
 public:
  // While one lives, its image and its boot snapshots stay.
  using Hold = std::shared_ptr<const TemplateRecord>;
  using Predicate = std::function<bool(const TemplateRecord&)>;

  Templates(node::Node& node, store::Catalog& catalog, Quotas& quotas, Events& events, AuditLogs& audit)
      : node_(node),
        catalog_(catalog),
        quotas_(quotas),
        events_(events),
        audit_(audit),
        boot_snapshots_(node) {}

  // Counts those that exist against their projects' quotas.
  Task<> recover();

  // Throws template_not_found.
  Task<Hold> get(std::string project, std::string name);
  // The same, but null if there is none.
  Task<Hold> find(std::string project, std::string name);
  Task<Hold> find_if(std::string project, Predicate matches);
  // The one with the highest score. Null if none has more than 0.
  Task<Hold> find_best(std::string project, std::function<size_t(const TemplateRecord&)> score);
  Task<Page<TemplateRecord>> list(std::string project, PageRequest page);

  // Holds one that has no name yet. Its top layers are the files `new_layers`, which are moved into place.
  // The others must be held already.
  Task<Hold> draft(TemplateRecord record, std::vector<Path> new_layers = {});
  // Throws unless a template could have this name.
  Task<> check_name(std::string project, std::string name);
  // Gives a draft its name, in place of whichever had it. A warm one must first have come up.
  Task<> publish(Actor actor, Hold draft);
  Task<> copy(Actor actor, Hold original, std::string name);
  Task<> remove(Actor actor, std::string name);

  // What stands for a project in the keys of cached build steps. A later project of the same name gets
  // another.
  Task<std::string> cache_scope(std::string project);

  node::BootSnapshots& boot_snapshots() { return boot_snapshots_; }
  struct InUse {
    std::vector<TemplateRecord> named;
    std::vector<TemplateRecord> held;
  };
  // No other can be held while `work` runs. Blocks.
  void with_all_in_use(const std::function<void(const InUse&)>& work);

 private:
  Hold hold(TemplateRecord record);
  Task<> save(const Actor& actor, TemplateRecord record);
  Task<> erase(const Actor& actor, const std::string& name);

  node::Node& node_;
  store::Catalog& catalog_;
  Quotas& quotas_;
  Events& events_;
  AuditLogs& audit_;
  node::BootSnapshots boot_snapshots_;
  AsyncMutex naming_;
  std::map<std::pair<std::string, std::string>, Quotas::Claim> claims_;  // By project and name.
  std::mutex mutex_;
  std::vector<std::weak_ptr<const TemplateRecord>> holds_;
};

// Makes its layers available to all hosts of a cluster, and notes their names in the bucket. Blocks.
void share_layers(store::ArtifactStore& artifacts, TemplateRecord& record);

// Throws template_not_found. Blocks.
TemplateRecord find_template(store::Catalog& catalog, const std::string& project, const std::string& name);

}  // namespace airlock::service
