// Templates: names for an image and its settings. A name can be moved or removed at any time, since sandboxes
// and snapshots have links of their own to the image, and whoever is about to make one holds the template
// meanwhile.
#pragma once

#include <mutex>

#include "sandbox/boot_snapshots.h"

namespace airlock::sandbox {

class Templates {
 public:
  // While one lives, its image and its boot snapshots stay.
  using Hold = std::shared_ptr<const store::TemplateRecord>;
  using Predicate = std::function<bool(const store::TemplateRecord&)>;

  explicit Templates(Host& host) : host_(host), boot_snapshots_(host) {}

  // Counts those that exist against their projects' quotas.
  Task<> recover();

  // Throws template_not_found.
  Task<Hold> get(std::string project, std::string name);
  // The same, but null if there is none.
  Task<Hold> find(std::string project, std::string name);
  Task<Hold> find_if(std::string project, Predicate matches);
  Task<store::Page<store::TemplateRecord>> list(std::string project, store::PageRequest page);

  // Holds one that has no name yet. Its image must be held already, or else be `new_image`, a file that is
  // moved into place.
  Task<Hold> draft(store::TemplateRecord record, std::optional<Path> new_image = {});
  // Throws unless a template could have this name.
  Task<> check_name(std::string project, std::string name);
  // Gives a draft its name, in place of whichever had it. A warm one must first have come up.
  Task<> publish(Actor actor, Hold draft);
  Task<> copy(Actor actor, Hold original, std::string name);
  Task<> remove(Actor actor, std::string name);

  BootSnapshots& boot_snapshots() { return boot_snapshots_; }
  struct InUse {
    std::vector<store::TemplateRecord> named;
    std::vector<store::TemplateRecord> held;
  };
  // No other can be held while `work` runs. Blocks.
  void with_all_in_use(const std::function<void(const InUse&)>& work);

 private:
  Hold hold(store::TemplateRecord record);
  Task<> save(const store::TemplateRecord& record);
  Task<> erase(const std::string& project, const std::string& name);

  Host& host_;
  BootSnapshots boot_snapshots_;
  AsyncMutex naming_;
  std::map<std::pair<std::string, std::string>, Quotas::Claim> claims_;  // By project and name.
  std::mutex mutex_;
  std::vector<std::weak_ptr<const store::TemplateRecord>> holds_;
};

// What its sandboxes have unless they ask for another.
vm::Size size_of(const store::TemplateRecord& record);

}  // namespace airlock::sandbox
