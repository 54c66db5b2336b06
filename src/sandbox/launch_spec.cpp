#include "sandbox/launch_spec.h"

#include "base/arch.h"
#include "base/version.h"
#include "sandbox/kernels.h"
#include "sandbox/trial.h"

namespace airlock::sandbox {
namespace {

std::string require_kernel(Host& host) {
  auto kernel = current_kernel(host.catalog);
  if (!kernel) fail(Code::template_not_found, "there is no guest kernel yet: run airlock setup");
  return std::move(*kernel);
}

[[noreturn]] void incompatible(std::string_view reason) {
  fail(Code::snapshot_incompatible, "the snapshot's memory cannot run here: {}", reason);
}

const vm::Engine& engine_for(Host& host, const store::MachineSpec& maker, const vm::Engine& chosen,
                             bool trusted) {
  if (maker.architecture != arch::kName)
    incompatible("it is for the architecture " + quote(maker.architecture));
  const vm::Engine* engine = nullptr;
  try {
    // A stranger's state must not choose a VMM that the operator has replaced or ruled out.
    if (!trusted && maker.engine != chosen.name())
      fail(Code::wrong_state, "it was saved by {}, and this daemon runs imports only with {}",
           quote(maker.engine), chosen.name());
    // The exception is the Firecracker that Airlock 0.1.0 installed, since no later one reads its snapshots.
    const bool may_be_older =
        trusted || (maker.engine == "firecracker" && Version::of(maker.engine_version) == Version{1, 16, 1} &&
                    !chosen.may_load(maker.engine_version));
    engine = may_be_older ? &host.engines.nearest_to(maker.engine, maker.engine_version) : &chosen;
  } catch (const Error& error) {
    incompatible(error.what());
  }
  if (engine->uses_kvm() && !chosen.uses_kvm())
    incompatible(fmt::format("it was saved by {}, and this daemon does not use KVM", maker.engine));
  if (!engine->uses_kvm() && host.engines.options().require_kvm)
    incompatible("it was saved on an emulated CPU, which --require-kvm rules out");
  if (!engine->may_load(maker.engine_version)) {
    incompatible(fmt::format("it was saved by {} {}, and this host has {}", maker.engine,
                             quote(maker.engine_version), quote(engine->version())));
  }
  if (const auto mismatch =
          engine->uses_kvm() ? cpu_mismatch(maker, host_cpu(), arch::cpu_features()) : std::nullopt)
    incompatible(*mismatch);

  return *engine;
}

}  // namespace

std::optional<std::string> cpu_mismatch(const store::MachineSpec& maker, const std::string& model,
                                        const std::vector<uint32_t>& features) {
  if (maker.cpu != model)
    return fmt::format("it was saved on the CPU {}, and this host has {}", quote(maker.cpu), quote(model));
  if (maker.cpu.empty() && maker.cpu_features.empty()) return "it does not say which CPU it was saved on";
  // Cloud hosts give one name to different CPUs.
  for (size_t word = 0; word < maker.cpu_features.size(); ++word) {
    if ((maker.cpu_features[word] & ~(word < features.size() ? features[word] : 0)) != 0)
      return "it was saved on a CPU that has instructions which this host's lacks";
  }
  return std::nullopt;
}

store::MachineSpec LaunchSpec::maker() const {
  return {
      std::string(arch::kName), engine->name(), engine->version(),   host_cpu(), kernel, {image}, size.cpus,
      size.memory_mib,          size.disk_mib,  arch::cpu_features()};
}

LaunchSpec LaunchSpec::restoring(Path snapshot) const {
  LaunchSpec next = *this;
  next.how = store::StartedBy::restore;
  next.folder = std::move(snapshot);
  return next;
}

std::vector<std::string> own_files() { return {vm::file::kDisk, vm::file::kMemory, vm::file::kState}; }

vm::Size size_of(const store::MachineSpec& maker) { return {maker.cpus, maker.memory_mib, maker.disk_mib}; }

store::MachineSpec machine_spec_of(const store::SandboxRecord& sandbox) {
  return {std::string(arch::kName), sandbox.engine,      sandbox.engine_version, host_cpu(),
          sandbox.kernel,           {sandbox.image},     sandbox.cpus,           sandbox.memory_mib,
          sandbox.disk_mib,         arch::cpu_features()};
}

store::TemplateRecord find_template(Host& host, const std::string& project, const std::string& name) {
  auto found = host.catalog.find_template(project, name);
  if (found) return std::move(*found);
  if (name == store::kBaseTemplate)
    fail(Code::template_not_found, "there is no template 'base' yet: run airlock setup");
  fail(Code::template_not_found,
       "there is no template or snapshot {}: airlock template ls shows the templates", quote(name));
}

Task<EngineChoice> choose_engine(Host& host) {
  if (const auto& choice = host.engines.choice()) co_return *choice;
  LaunchSpec launch_spec = co_await offload([&] {
    return LaunchSpec{.size = kTrialSize,
                      .image = find_template(host, store::kDefaultProject, store::kBaseTemplate).image,
                      .kernel = require_kernel(host)};
  });
  co_return co_await host.engines.choose(launch_spec.kernel, [&](const vm::Engine& engine) {
    launch_spec.engine = &engine;
    return try_engine(host, launch_spec);
  });
}

Task<LaunchSpec> boot_of(Host& host, std::string image, vm::Size size, std::optional<Path> disk_folder) {
  LaunchSpec launch_spec{.folder = disk_folder, .size = size, .image = image};
  launch_spec.kernel = co_await offload([&] {
    // A disk that exists is not refused for what it might grow to.
    Capacity::measure(host.layout)
        .require_room_for({size.cpus, size.memory_mib, disk_folder ? kDefaultSize.disk_mib : size.disk_mib});
    return require_kernel(host);
  });
  const EngineChoice choice = co_await choose_engine(host);
  launch_spec.engine = choice.engine;
  launch_spec.fallback_reason = choice.passed_over;
  co_return launch_spec;
}

Task<LaunchSpec> restore_of(Host& host, store::MachineSpec maker, Path folder, bool trusted) {
  if (maker.layers.size() != 1) incompatible("its image has more layers than this Airlock can mount");
  LaunchSpec launch_spec = co_await boot_of(host, maker.layers[0], size_of(maker), folder);
  const vm::Engine& chosen = *launch_spec.engine;
  launch_spec.how = store::StartedBy::restore;
  launch_spec.kernel = maker.kernel;
  launch_spec.engine = co_await offload([&] { return &engine_for(host, maker, chosen, trusted); });
  if (launch_spec.engine->name() != chosen.name())
    launch_spec.fallback_reason = "its snapshot was saved by " + maker.engine;
  if (launch_spec.engine->version() != maker.engine_version) {
    launch_spec.version_mismatch_hint =
        fmt::format("it was saved by {} {}, and this host has {}", maker.engine, quote(maker.engine_version),
                    quote(launch_spec.engine->version()));
  }
  co_return launch_spec;
}

Task<LaunchSpec> restore_of_sealed(Host& host, Path folder, bool trusted) {
  const auto manifest =
      co_await offload([&] { return store::verify_snapshot(folder, store::VerifyLevel::quick); });
  co_return co_await restore_of(host, manifest.maker, folder, trusted);
}

}  // namespace airlock::sandbox
