#include "node/pool/boot_snapshots.h"

#include <algorithm>

#include "base/digest.h"
#include "base/os/files.h"
#include "node/pool/warming.h"

namespace airlock::node {
namespace {

constexpr size_t kKeptSnapshots = 16;

std::string kernel_suffix(const std::string& kernel) { return "-" + sha256(kernel).substr(0, 16); }

Task<> warm_and_capture(Guest& guest, const TemplateRecord& source, const Path& into) {
  co_await fill_caches(guest.agent(), source);
  co_await start_and_await(guest.agent(), source);
  co_await guest.capture({into}, Guest::AfterCapture::resume);
}

}  // namespace

BootSnapshots::BootSnapshots(Node& node) : node_(node), fingerprint_(node.boot_fingerprint().substr(0, 16)) {}

// Templates that would boot alike share their snapshots. What a start command has run is one project's alone.
std::string BootSnapshots::prefix_for(const TemplateRecord& source) const {
  json::array recipe{to_json(layers_of(source)), to_json(source.warm_up)};
  if (source.start)
    recipe.insert(recipe.end(), {to_json(source.start), to_json(source.defaults), source.project});
  return fmt::format("{}-{}-", fingerprint_, sha256(to_text(recipe)).substr(0, 32));
}

bool BootSnapshots::is_of(const Path& folder, const TemplateRecord& source) const {
  return folder.filename().native().starts_with(prefix_for(source));
}

bool BootSnapshots::has_kernel(const Path& folder, const std::string& kernel) {
  return folder.native().ends_with(kernel_suffix(kernel));
}

Task<LaunchSpec> BootSnapshots::get(LaunchSpec boot, TemplateRecord source) {
  std::string machine = join({encode(boot.size), boot.engine->name(), boot.engine->version()}, "\n");
  for (const VolumeMount& drive : boot.volumes) machine += drive.read_only ? " ro" : " rw";
  Path folder = node_.layout().boot_snapshots() /
                (prefix_for(source) + sha256(machine).substr(0, 16) + kernel_suffix(boot.kernel));
  const auto lock = co_await builds_[folder].lock();
  Shared shared;
  bool cached = co_await offload([&] {
    const std::scoped_lock lock(folders_mutex_);
    shared = place_of(folder, source);
    std::error_code missing;
    fs::last_write_time(folder, fs::file_time_type::clock::now(), missing);
    return !missing;
  });
  // Without the bucket, this host makes its own.
  if (!cached && !shared.id.empty())
    co_await try_to("download a boot snapshot",
                    store_result(offload_bulk([&] { return download(shared, folder); }), cached));
  if (!cached)
    co_await node_.with_scratch_folder(
        [&](Path draft) { return build(std::move(draft), boot, source, folder, shared); });

  // Storing it again only tells the artifact store that it is still in use.
  const auto [last, is_first] = last_shared_.try_emplace(shared.id, SteadyClock::now());
  if (!shared.id.empty() && cached && (is_first || elapsed_since(last->second) > 10min)) {
    last->second = SteadyClock::now();
    co_await try_to("share a boot snapshot", offload_bulk([&] {
                      node_.artifacts().put_snapshot(shared.id, folder, shared.origin);
                      node_.artifacts().prefetch_snapshot(shared.id);
                    }));
  }
  boot.diff_base = shared.id;
  co_return boot.restoring(folder);
}

BootSnapshots::Shared BootSnapshots::place_of(const Path& folder, const TemplateRecord& source) {
  // The guest of a build has no project, and its image may be private.
  if (!node_.artifacts().is_shared() || source.project.empty() || distrusted_.contains(folder)) return {};
  const std::string project = source.name == kBaseTemplate ? "" : source.project;
  return {"boot-" + sha256(folder.filename().native() + project).substr(0, 32), {project}};
}

bool BootSnapshots::download(const Shared& shared, const Path& folder) {
  const auto draft = OwnedFolder::temporary(node_.layout().daemon_scratch());
  node_.artifacts().get_snapshot(shared.id, draft.path());
  if (fs::is_empty(draft.path())) return false;
  publish_folder(draft.path(), folder);
  prune();
  return true;
}

Task<> BootSnapshots::build(Path draft, const LaunchSpec& boot, const TemplateRecord& source,
                            const Path& folder, const Shared& shared) {
  co_await node_.with_scratch_guest(boot,
                                    [&](Guest& guest) { return warm_and_capture(guest, source, draft); });
  co_await offload_bulk([&] { seal_capture(draft, boot.machine_spec()); });
  // If another host has been quicker, its snapshot is the one that all use.
  bool is_published = false;
  if (!shared.id.empty()) {
    co_await try_to("share a boot snapshot", offload_bulk([&] {
                      node_.artifacts().put_snapshot(shared.id, draft, shared.origin);
                      is_published = download(shared, folder);
                    }));
  }
  if (is_published) co_return;
  co_await offload_bulk([&] {
    publish_folder(draft, folder);
    prune();
  });
}

void BootSnapshots::distrust(const Path& folder) {
  const std::scoped_lock lock(folders_mutex_);
  distrusted_.insert(folder);
  discard(folder);
}

void BootSnapshots::prune() {
  const std::scoped_lock lock(folders_mutex_);
  std::multimap<fs::file_time_type, Path, std::greater<>> by_last_use;
  for (const auto& entry : fs::directory_iterator(node_.layout().boot_snapshots())) {
    // Its template may be being removed.
    std::error_code gone;
    by_last_use.emplace(entry.last_write_time(gone), entry);
  }
  size_t kept = 0;
  for (const auto& [last_use, folder] : by_last_use) {
    // A create may still be linking to one that was chosen a moment ago.
    const bool recent = last_use > fs::file_time_type::clock::now() - 5min;
    if (folder.filename().native().starts_with(fingerprint_) && (++kept <= kKeptSnapshots || recent))
      continue;
    discard(folder);
  }
}

void BootSnapshots::discard(const Path& folder) const {
  // Moved first, so that a crash cannot leave half a snapshot under its name.
  const auto bin = OwnedFolder::temporary(node_.layout().daemon_scratch());
  std::error_code already_gone;
  fs::rename(folder, bin.path() / "old", already_gone);
}

}  // namespace airlock::node
