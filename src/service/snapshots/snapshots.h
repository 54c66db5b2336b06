// The snapshots that users keep. None depends on another or on its sandbox, so any can be removed at any
// time.
#pragma once

#include <mutex>
#include <set>

#include "api/images.h"
#include "service/sandboxes/sandbox.h"

namespace airlock::service {

class Snapshots {
 public:
  using AsyncSink = std::function<Task<>(std::string_view)>;
  using Work = std::function<Task<>(const SnapshotRecord&, const Path& folder)>;

  Snapshots(node::Node& node, store::Catalog& catalog, Quotas& quotas, Events& events)
      : node_(node), catalog_(catalog), quotas_(quotas), events_(events) {}

  // Removes the folders that the catalog does not name.
  Task<> recover();
  // Has the next loop look again, for checkpoints whose sandbox has been removed.
  void wake_expiry_loop();
  // Removes each when its time is up. It never returns.
  Task<> run_expiry_loop();

  // Both return once it is on the disk.
  Task<SnapshotRecord> create(Actor actor, Sandbox& sandbox, api::CreateSnapshot spec);
  Task<SnapshotRecord> import_from(Actor actor, api::CreateSnapshot spec, vm::AsyncSource source);

  // Takes the checkpoints that the sandbox's lifetime asks for. It never returns.
  Task<> keep_checkpoints_of(Lifecycle& sandbox);

  Task<SnapshotRecord> find(std::string project, std::string id_or_name);
  Task<std::optional<SnapshotRecord>> find_if_present(std::string project, std::string id_or_name);
  Task<Page<SnapshotRecord>> list(std::string project, SnapshotFilter filter, PageRequest page);
  Task<> remove(std::string project, std::string id_or_name, Cause cause);
  // Checks all of it before it writes anything.
  Task<> export_to(std::string project, std::string id_or_name, AsyncSink sink);

  // Runs `work` on links to the snapshot's files, which a removal meanwhile does not touch.
  Task<> with_files(std::string project, std::string id_or_name, Work work);

 private:
  SnapshotRecord look_up(const std::string& project, const std::string& id_or_name);
  Task<SnapshotRecord> plan(std::string project, api::CreateSnapshot spec);
  Task<> capture(Path draft, Lifecycle& sandbox, SnapshotRecord& record, const Cause& cause);
  Task<> take_checkpoint(Lifecycle& sandbox);
  Task<> receive(Path draft, const vm::AsyncSource& source, SnapshotRecord& record, const Cause& cause);
  Task<> publish(const Path& draft, const SnapshotRecord& record, Quotas::Claim claim, const Cause& cause,
                 std::string diff_base = {}, std::optional<std::string> host = {});
  Task<> erase(const std::string& project, const std::string& id_or_name, const Cause& cause);
  Task<> link_then(Path folder, const std::string& project, const std::string& id_or_name, const Work& work);

  node::Node& node_;
  store::Catalog& catalog_;
  Quotas& quotas_;
  Events& events_;
  std::mutex links_mutex_;  // Keeps a snapshot from being removed as its files are being linked.
  std::set<std::string>
      being_removed_;  // On a full disk, the files go before the row. The mutex guards this.
  std::map<std::string, Quotas::Claim> claims_;  // By id.
  uint64_t published_ = 0;
  Condition one_published_;
};

}  // namespace airlock::service
