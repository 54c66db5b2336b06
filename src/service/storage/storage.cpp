#include "service/storage/storage.h"

#include <algorithm>

#include <sys/stat.h>

#include "base/os/files.h"
#include "node/engines/kernels.h"
#include "store/storage.h"

namespace airlock::service {
namespace {

using InUse = Templates::InUse;

struct Item {
  api::Usage usage;
  Path path;
  api::UsageKind kind;  // Earlier kinds are charged for the files that they share with later ones.
};

class Survey {
 public:
  Survey(const store::Layout& layout, store::HostSettings& settings, Templates& templates)
      : layout_(layout), settings_(settings), templates_(templates) {}

  // These need the templates to stand still.
  void add_prunable(const InUse& in_use, Pruning pruning) {
    auto all = in_use.named;
    all.insert(all.end(), in_use.held.begin(), in_use.held.end());
    // A set-up that is under way has files that the catalog does not name yet.
    const auto no_setup = try_lock_file(layout_.setup_lock());
    const std::string kernel = node::current_kernel(settings_).value_or("");
    std::map<Path, std::vector<std::string>> users;  // The names of the templates that have each layer.
    for (const auto& record : in_use.named) {
      for (const auto& layer : layers_of(record)) users[layout_.layer(layer)].push_back(record.name);
    }
    for (const auto& record : in_use.held) {
      for (const auto& layer : layers_of(record)) users.try_emplace(layout_.layer(layer));
    }
    for (const Path& layer : entries(layout_.images())) {
      const bool is_used = users.contains(layer);
      add(api::UsageKind::template_, layer, no_setup && !is_used, is_used ? list_names(users[layer]) : "");
    }
    for (const Path& folder : entries(layout_.boot_snapshots())) {
      const auto has_it = [&](const auto& record) {
        return templates_.boot_snapshots().is_of(folder, record);
      };
      const bool is_spare = pruning == Pruning::all_caches ||
                            (pruning == Pruning::unused && !node::BootSnapshots::has_kernel(folder, kernel));
      add(api::UsageKind::boot_snapshot, folder, std::ranges::none_of(is_spare ? in_use.held : all, has_it),
          names(in_use.named, has_it));
    }
    if (pruning == Pruning::superseded) return;
    for (const Path& folder : entries(layout_.kernels()))
      add(api::UsageKind::kernel, folder, no_setup && folder.filename() != kernel);
    for (const Path& step : entries(layout_.build_cache())) {
      const std::string builders = names(in_use.named, [&](const auto& record) {
        return std::ranges::count(record.steps, step.filename().native()) > 0;
      });
      add(api::UsageKind::build_cache, step, builders.empty() || pruning == Pruning::all_caches, builders);
    }
  }

  void add_the_rest() {
    for (const auto& [kind, folder] : {std::pair(api::UsageKind::firecracker, layout_.firecrackers()),
                                       {api::UsageKind::snapshot, layout_.snapshots()},
                                       {api::UsageKind::sandbox, layout_.sandboxes()},
                                       {api::UsageKind::audit_log, layout_.audit()}}) {
      for (const Path& path : entries(folder)) add(kind, path, false);
    }
  }

  // A volume's writer has a clone of it, which counts for that sandbox.
  void add_volumes(const std::vector<VolumeRecord>& volumes) {
    for (const auto& volume : volumes)
      add(api::UsageKind::volume, layout_.volumes() / (volume.version.empty() ? volume.id : volume.version),
          false, volume.name);
  }

  // First moved, so that a crash leaves nothing half removed under its name.
  void move_unused_to(const Path& bin) {
    size_t count = 0;
    for (Item& item : items_) {
      if (!item.usage.unused) continue;
      const Path place = bin / std::to_string(++count);
      std::error_code already_gone;
      fs::rename(item.path, place, already_gone);
      item.path = place;
    }
  }

  std::vector<api::Usage> measure() {
    std::ranges::sort(items_, {},
                      [](const Item& item) { return std::tie(item.usage.unused, item.kind, item.path); });
    std::set<std::pair<dev_t, ino_t>> seen;
    std::vector<api::Usage> usages;
    for (auto& [usage, path, kind] : items_) {
      std::vector<Path> files{path};
      std::error_code gone;
      for (fs::recursive_directory_iterator entry(path, gone), end; entry != end; entry.increment(gone))
        files.push_back(*entry);
      for (const Path& file : files) {
        struct stat status{};
        if (::lstat(file.c_str(), &status) == 0 && seen.emplace(status.st_dev, status.st_ino).second)
          usage.bytes += status.st_blocks * 512;
      }
      usages.push_back(usage);
    }
    return usages;
  }

 private:
  static std::vector<Path> entries(const Path& folder) {
    std::error_code missing;
    std::vector<Path> paths{fs::directory_iterator(folder, missing), {}};
    std::ranges::sort(paths);
    return paths;
  }

  static std::string names(const std::vector<TemplateRecord>& records, const Templates::Predicate& matches) {
    std::vector<std::string> found;
    for (const auto& record : records) {
      if (matches(record)) found.push_back(record.name);
    }
    return list_names(found);
  }

  // Hundreds of templates can share a layer.
  static std::string list_names(std::vector<std::string> all) {
    constexpr size_t kMostNames = 5;
    const size_t more = all.size() - std::min(all.size(), kMostNames);
    all.resize(all.size() - more);
    return join(all, ", ") + (more > 0 ? fmt::format(" and {} more", more) : "");
  }

  void add(api::UsageKind kind, const Path& path, bool unused, const std::string& name = {}) {
    items_.push_back({{kind, name.empty() ? path.filename().native() : name, 0, unused}, path, kind});
  }

  const store::Layout& layout_;
  store::HostSettings& settings_;
  Templates& templates_;
  std::vector<Item> items_;
};

}  // namespace

Task<uint64_t> Storage::free_bytes() {
  return offload([this] { return store::free_bytes(node_.layout()); });
}

Task<std::vector<api::Usage>> Storage::measure_usage() {
  return offload([this] {
    Survey survey(node_.layout(), settings_, templates_);
    templates_.with_all_in_use([&](const InUse& in_use) { survey.add_prunable(in_use, Pruning::unused); });
    survey.add_the_rest();
    survey.add_volumes(catalog_.all_volumes());
    return survey.measure();
  });
}

Task<std::vector<api::Usage>> Storage::prune(Pruning pruning) {
  if (pruning == Pruning::all_caches) co_await pool_.drain();
  co_return co_await offload([&]() -> std::vector<api::Usage> {
    const auto bin = OwnedFolder::temporary(node_.layout().daemon_scratch());
    Survey survey(node_.layout(), settings_, templates_);
    templates_.with_all_in_use([&](const InUse& in_use) {
      survey.add_prunable(in_use, pruning);
      survey.move_unused_to(bin.path());
    });
    // Nobody reads the figures of a sweep, and they take a walk through every sandbox.
    if (pruning == Pruning::superseded) return {};
    survey.add_the_rest();
    auto removed = survey.measure();
    std::erase_if(removed, [](const api::Usage& usage) { return !usage.unused; });
    return removed;
  });
}

Task<> Storage::sweep() { co_await try_to("free unused images", prune(Pruning::superseded)); }

Task<> Storage::release_image(LayerDigests image) {
  co_await pool_.drain(image);
  co_await sweep();
}

}  // namespace airlock::service
