#include "admin/setup/base_template.h"

#include "admin/setup/debian.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/os/files.h"
#include "node/engines/engines.h"
#include "node/engines/firecrackers.h"
#include "node/engines/kernels.h"
#include "store/artifacts/local_artifacts.h"
#include "store/catalog/catalog.h"
#include "store/storage.h"

namespace airlock::admin {
namespace {

bool has_kernel(const store::Layout& layout, store::Catalog& catalog) {
  const auto kernel = node::current_kernel(catalog);
  return kernel && fs::exists(layout.kernels() / *kernel);
}

bool has_image(const store::Layout& layout, store::Catalog& catalog) {
  const auto record = catalog.find_template(kDefaultProject, kBaseTemplate);
  return record && fs::exists(layout.layer(record->image));
}

// The daemon frees the old image, once no template has it.
void publish_base(const store::Layout& layout, store::Catalog& catalog, const Path& draft,
                  const std::string& digest, const std::string& registries, int64_t created_at) {
  store::LocalArtifacts(layout).put_layer(digest, draft);
  catalog.save(TemplateRecord{.project = kDefaultProject,
                              .name = kBaseTemplate,
                              .image = digest,
                              .warm_up = {"bash", "-lc", "ls; python3 -c 'import json'"},
                              .created_at = created_at,
                              .registries = registries,
                              .digest = "sha256:" + digest,
                              .image_bytes = fs::file_size(layout.layer(digest))});
}

void copy_base(const store::Layout& from, const store::Layout& layout, store::Catalog& catalog,
               const Path& draft) {
  if (const auto missing = find_missing_base(from))
    fail(Code::template_not_found, "cannot copy from {}: {}", from.home().native(), *missing);
  store::Catalog theirs(from.catalog());
  node::copy_kernel(layout, catalog, from.kernels() / node::current_kernel(theirs).value());
  const auto base = theirs.find_template(kDefaultProject, kBaseTemplate).value();
  share_file(from.layer(base.image), draft);
  // A cluster takes the newest base that one of its hosts has, so a copy must not look new.
  publish_base(layout, catalog, draft, base.image, base.registries, base.created_at);
  if (const auto firecracker = node::installed_firecracker(theirs))
    node::install_firecracker(layout, catalog, from.firecracker(*firecracker));
  // They count only if they were reached on this same host.
  node::Engines::copy_verdicts(theirs, catalog);
}

}  // namespace

void provide_base_template(const store::Layout& layout, const BaseOptions& options,
                           const std::function<void(std::string_view)>& progress) {
  const Fd lock = lock_file(layout.setup_lock());
  std::error_code ignored;
  for (const auto& leftover : std::vector<Path>{fs::directory_iterator(layout.setup_scratch()), {}})
    fs::remove_all(leftover, ignored);
  const auto scratch = OwnedFolder::temporary(layout.setup_scratch());
  const Path draft = scratch.path() / "image";
  store::Catalog catalog(layout.catalog());

  if (options.from) {
    progress("Copying the kernel and the base image from " + options.from->native());
    return copy_base(store::Layout(*options.from), layout, catalog, draft);
  }
  // The operator may have mended KVM since.
  node::Engines::forget_verdicts(catalog);
  if (!options.rebuild && has_kernel(layout, catalog) && has_image(layout, catalog)) return;
  const Bootstrap bootstrap{DebianSource::choose(options.mirrors, scratch.path()),
                            layout.home() / "setup.log",
                            [&](std::string_view stage) { progress(fmt::format(" {}", stage)); }};
  if (options.rebuild || !has_kernel(layout, catalog)) {
    progress("Fetching the guest kernel from Debian");
    node::install_kernel(layout, catalog, fetch_kernel_package(bootstrap, scratch.path()));
  }
  if (options.rebuild || !has_image(layout, catalog)) {
    progress("Building the base image from Debian; this takes a few minutes");
    const std::string registries = build_base_image(bootstrap, scratch.path(), draft);
    publish_base(layout, catalog, draft, sha256_of_file(draft), registries, now_ms());
  }
}

std::optional<std::string> find_missing_base(const store::Layout& layout) {
  if (!fs::exists(layout.catalog())) return "it has not been set up";
  store::mount_storage_pool(layout);
  store::Catalog catalog(layout.catalog());
  if (!has_kernel(layout, catalog)) return "it has no guest kernel";
  if (!has_image(layout, catalog)) return "it has no base image";
  return std::nullopt;
}

}  // namespace airlock::admin
