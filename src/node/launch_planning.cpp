// The part of Node that works out whether, and with which engine, a guest can start on this host.
#include "base/os/arch.h"
#include "base/version.h"
#include "node/engines/kernels.h"
#include "node/engines/trial.h"
#include "node/node.h"
#include "store/artifacts/manifest.h"

namespace airlock::node {
namespace {

std::string require_kernel(store::HostSettings& settings) {
  auto kernel = current_kernel(settings);
  if (!kernel) fail(Code::template_not_found, "there is no guest kernel yet: run airlock setup");
  return std::move(*kernel);
}

[[noreturn]] void incompatible(std::string_view reason) {
  fail(Code::snapshot_incompatible, "the snapshot's memory cannot run here: {}", reason);
}

const vm::Engine& engine_for(Engines& engines, const MachineSpec& saved, const vm::Engine& chosen,
                             SavedBy saved_by) {
  const bool trusted = saved_by == SavedBy::this_host;
  if (saved.architecture != arch::kName)
    incompatible("it is for the architecture " + quote(saved.architecture));
  const vm::Engine* engine = nullptr;
  try {
    // A stranger's state must not choose a VMM that the operator has replaced or ruled out.
    if (!trusted && saved.engine != chosen.name())
      fail(Code::wrong_state, "it was saved by {}, and this daemon runs imported snapshots only with {}",
           quote(saved.engine), chosen.name());
    // The exception is the Firecracker that Airlock 0.1.0 installed, since no later one reads its snapshots.
    const bool may_be_older =
        trusted || (saved.engine == "firecracker" && Version::of(saved.engine_version) == Version{1, 16, 1} &&
                    !chosen.may_load(saved.engine_version));
    engine = may_be_older ? &engines.nearest_to(saved.engine, saved.engine_version) : &chosen;
  } catch (const Error& error) {
    incompatible(error.what());
  }
  if (engine->uses_kvm() && !chosen.uses_kvm())
    incompatible(fmt::format("it was saved by {}, and this daemon does not use KVM", saved.engine));
  if (!engine->uses_kvm() && engines.options().require_kvm)
    incompatible("it was saved on an emulated CPU, which --require-kvm rules out");
  if (!engine->may_load(saved.engine_version)) {
    incompatible(fmt::format("it was saved by {} {}, and this host has {}", saved.engine,
                             quote(saved.engine_version), quote(engine->version())));
  }
  if (const auto mismatch =
          engine->uses_kvm() ? cpu_mismatch(saved, host_cpu(), arch::cpu_features()) : std::nullopt)
    incompatible(*mismatch);

  return *engine;
}

}  // namespace

Task<EngineChoice> Node::choose_engine() {
  if (const auto& choice = engines_.choice()) co_return *choice;
  LaunchSpec launch_spec = co_await offload([&] {
    return LaunchSpec{.size = kTrialSize, .layers = {trial_image_()}, .kernel = require_kernel(settings_)};
  });
  co_return co_await engines_.choose(launch_spec.kernel, [&](const vm::Engine& engine) {
    launch_spec.engine = &engine;
    return try_engine(*this, launch_spec);
  });
}

Task<LaunchSpec> Node::boot_of(LayerDigests layers, MachineSize size, std::optional<Path> disk_folder) {
  LaunchSpec launch_spec{.folder = disk_folder, .size = size, .layers = layers};
  launch_spec.kernel = co_await offload([&] {
    // A disk that exists is not refused for what it might grow to.
    Capacity::measure(layout_).require_room_for(
        {size.cpus, size.memory_mib, disk_folder ? kDefaultSize.disk_mib : size.disk_mib});
    return require_kernel(settings_);
  });
  const EngineChoice choice = co_await choose_engine();
  launch_spec.engine = choice.engine;
  launch_spec.fallback_reason = choice.passed_over;
  co_return launch_spec;
}

Task<LaunchSpec> Node::restore_of(MachineSpec saved, Path folder, SavedBy saved_by) {
  if (saved.layers.size() > kMostLayers)
    incompatible("its image has more layers than this Airlock can mount");
  LaunchSpec launch_spec = co_await boot_of(saved.layers, size_of(saved), folder);
  const vm::Engine& chosen = *launch_spec.engine;
  launch_spec.how = StartedBy::restore;
  launch_spec.kernel = saved.kernel;
  launch_spec.volumes = saved.volumes;
  launch_spec.engine = co_await offload([&] { return &engine_for(engines_, saved, chosen, saved_by); });
  if (launch_spec.engine->name() != chosen.name())
    launch_spec.fallback_reason = "its snapshot was saved by " + saved.engine;
  if (launch_spec.engine->version() != saved.engine_version) {
    launch_spec.version_mismatch_hint =
        fmt::format("it was saved by {} {}, and this host has {}", saved.engine, quote(saved.engine_version),
                    quote(launch_spec.engine->version()));
  }
  co_return launch_spec;
}

Task<LaunchSpec> Node::restore_of_sealed(Path folder, SavedBy saved_by) {
  const auto manifest =
      co_await offload_bulk([&] { return store::verify_snapshot(folder, store::VerifyLevel::quick); });
  co_return co_await restore_of(manifest.maker, folder, saved_by);
}

}  // namespace airlock::node
