#include "service/volumes/volume_files.h"

namespace airlock::service {
namespace {

constexpr const char* kMountPoint = "/volume";

Task<> create_then(Task<SandboxHandle> create, SandboxHandle& sandbox,
                   const std::function<Task<>(Sandbox&)>& work) {
  // Or a cancellation could lose the handle.
  co_await shield(store_result(std::move(create), sandbox));
  const Lease::Hold hold = sandbox->lease().hold(/*grace=*/1min);
  co_await work(*sandbox);
}

Task<> remove_if_made(const SandboxHandle& sandbox) {
  if (sandbox) co_await sandbox->life().remove({CauseKind::disconnect, "the call on its volume has ended"});
}

}  // namespace

std::string path_in_mounted_volume(const std::string& path) {
  if (path.empty()) fail(Code::invalid_request, "'path' is required");
  return kMountPoint / (Path("/") / path).lexically_normal().relative_path();
}

Task<> with_mounted_volume(Launcher& launcher, Actor actor, std::string volume, bool read_only,
                           std::function<Task<>(Sandbox&)> work) {
  // With remove_on_disconnect, the next daemon removes it if this one dies.
  const CreateSpec spec{.overrides = {.labels = {{"airlock.volume", volume}}, .remove_on_disconnect = true},
                        .volumes = {{volume, kMountPoint, read_only}}};
  SandboxHandle sandbox;
  co_await finally(create_then(launcher.create(actor, spec), sandbox, work), remove_if_made(sandbox));
}

}  // namespace airlock::service
