// The snapshots that users keep. None depends on another or on its sandbox, so any can be removed at any
// time.
#pragma once

#include <mutex>

#include "sandbox/lifecycle.h"

namespace airlock::sandbox {

struct SnapshotSpec {
  std::optional<std::string> name;
  StringMap labels;
  int64_t ttl_ms = 0;
};
BOOST_DESCRIBE_STRUCT(SnapshotSpec, (), (name, labels, ttl_ms))

class Snapshots {
 public:
  using AsyncSink = std::function<Task<>(std::string_view)>;
  using Work = std::function<Task<>(const store::SnapshotRecord&, const Path& folder)>;

  explicit Snapshots(Host& host) : host_(host) {}

  // Removes the folders that the catalog does not name.
  Task<> recover();
  // Removes each when its time is up. It never returns.
  Task<> run_expiry_loop();

  // Both return once it is on the disk.
  Task<store::SnapshotRecord> create(Lifecycle& sandbox, SnapshotSpec spec);
  Task<store::SnapshotRecord> import_from(std::string project, SnapshotSpec spec, vm::AsyncSource source);

  Task<store::SnapshotRecord> find(std::string project, std::string id_or_name);
  Task<store::Page<store::SnapshotRecord>> list(std::string project, store::SnapshotFilter filter,
                                                store::PageRequest page);
  Task<> remove(std::string project, std::string id_or_name);
  // Checks all of it before it writes anything.
  Task<> export_to(std::string project, std::string id_or_name, AsyncSink sink);

  // Runs `work` on links to the snapshot's files, which a removal meanwhile does not touch.
  Task<> with_files(std::string project, std::string id_or_name, Work work);

 private:
  store::SnapshotRecord look_up(const std::string& project, const std::string& id_or_name);
  Task<store::SnapshotRecord> plan(std::string project, SnapshotSpec spec);
  Task<> capture(Path draft, Lifecycle& sandbox, store::SnapshotRecord& record);
  Task<> receive(Path draft, const vm::AsyncSource& source, store::SnapshotRecord& record);
  Task<> publish(const Path& draft, const store::SnapshotRecord& record, Quotas::Claim claim);
  Task<> erase(const std::string& project, const std::string& id_or_name);
  Task<> link_then(Path folder, const std::string& project, const std::string& id_or_name, const Work& work);

  Host& host_;
  std::mutex links_mutex_;  // Keeps a snapshot from being removed as its files are being linked.
  std::map<std::string, Quotas::Claim> claims_;  // By id.
  uint64_t published_ = 0;
  Condition one_published_;
};

// Takes all but the environment. Variables that the snapshot's processes know get the placeholders that they
// hold.
void inherit(const store::InheritedConfig& heritage, store::SandboxRecord& sandbox);
store::InheritedConfig inherited_config_of(const store::SandboxRecord& sandbox);

}  // namespace airlock::sandbox
