#include "node/pool/boot_snapshots.h"

#include <algorithm>

#include "base/digest.h"
#include "base/os/files.h"
#include "node/pool/warming.h"
#include "store/artifacts/manifest.h"

namespace airlock::node {
namespace {

constexpr size_t kKeptSnapshots = 16;

std::string kernel_suffix(const std::string& kernel) { return "-" + sha256(kernel).substr(0, 16); }

Task<> warm_and_capture(Guest& guest, const TemplateRecord& source, const Path& into) {
  co_await fill_caches(guest.agent(), source);
  co_await start_and_await(guest.agent(), source);
  co_await guest.capture(into, Guest::AfterCapture::resume);
}

}  // namespace

BootSnapshots::BootSnapshots(Node& node) : node_(node), fingerprint_(node.boot_fingerprint().substr(0, 16)) {}

// Templates that would boot alike share their snapshots. What a start command has run is one project's alone.
std::string BootSnapshots::prefix_for(const TemplateRecord& source) const {
  json::array recipe{source.image, to_json(source.warm_up)};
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
  const std::string machine = join({encode(boot.size), boot.engine->name(), boot.engine->version()}, "\n");
  Path folder = node_.layout().boot_snapshots() /
                (prefix_for(source) + sha256(machine).substr(0, 16) + kernel_suffix(boot.kernel));
  const auto lock = co_await builds_[folder].lock();
  const bool cached = co_await offload([&] {
    const std::scoped_lock lock(folders_mutex_);
    std::error_code missing;
    fs::last_write_time(folder, fs::file_time_type::clock::now(), missing);
    return !missing;
  });
  if (!cached)
    co_await node_.with_scratch_folder(
        [&](Path draft) { return build(std::move(draft), boot, source, folder); });
  co_return boot.restoring(folder);
}

Task<> BootSnapshots::build(Path draft, const LaunchSpec& boot, const TemplateRecord& source,
                            const Path& folder) {
  co_await node_.with_scratch_guest(boot,
                                    [&](Guest& guest) { return warm_and_capture(guest, source, draft); });
  co_await offload_bulk([&] {
    store::seal_snapshot(draft, boot.machine_spec(), own_files());
    publish_folder(draft, folder);
    prune();
  });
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
