#include "node/engines/engines.h"

#include <algorithm>

#include <sys/utsname.h>

#include "base/digest.h"
#include "base/os/files.h"
#include "node/engines/firecracker/firecracker.h"

namespace airlock::node {
namespace {

// A map from trial_key() to why the trial failed, which is empty if it passed.
constexpr const char* kVerdictsSetting = "engine_trials";

StringMap load_verdicts(store::HostSettings& settings) {
  return decode<StringMap>(settings.host_setting(kVerdictsSetting).value_or("{}"));
}

// By boot, since whatever made a trial fail may have been mended across a restart.
std::string trial_key(const vm::Engine& engine, const std::string& guest_kernel) {
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id");
  return sha256(join({engine.name(), engine.version(), guest_kernel, boot}, "\n")).substr(0, 16);
}

}  // namespace

Engines::Engines(const store::Layout& layout, store::HostSettings& settings, Backend& backend,
                 const EngineOptions& options)
    : layout_(layout),
      settings_(settings),
      options_(options),
      candidates_(backend.find_engines(layout, settings, options)) {
  if (options.engine && options.require_kvm && !named(*options.engine).uses_kvm()) {
    fail(Code::invalid_request, "--require-kvm rules out the engine {}", *options.engine);
  }
  known_choice("");
}

const vm::Engine& Engines::named(const std::string& name) const {
  const auto found = std::ranges::find(candidates_, name, &InstalledEngine::name);
  if (found == candidates_.end())
    fail(Code::invalid_request, "there is no engine {}: choose firecracker, qemu-kvm or qemu-emulated",
         quote(name));
  if (!found->engine) fail(Code::wrong_state, "the engine {} cannot be used: {}", name, found->obstacle);
  return *found->engine;
}

const vm::Engine& Engines::nearest_to(const std::string& name, const std::string& version) {
  if (name != vm::firecracker::kEngineName || !is_word(version, ".-") ||
      !fs::exists(layout_.firecracker(version)))
    return named(name);
  const std::scoped_lock lock(older_mutex_);
  auto& engine = older_firecrackers_[version];
  if (!engine) engine = vm::firecracker::make_engine(layout_.firecracker(version), version, options_.limits);
  return *engine;
}

EngineChoice Engines::decide(const std::string& guest_kernel, const vm::Engine*& untried) {
  if (options_.engine) return {&named(*options_.engine)};
  const StringMap verdicts = load_verdicts(settings_);
  std::vector<std::string> reasons;
  for (const auto& candidate : candidates_) {
    std::string obstacle = candidate.obstacle;
    if (candidate.engine && candidate.engine->uses_kvm()) {
      const auto verdict = verdicts.find(trial_key(*candidate.engine, guest_kernel));
      if (verdict == verdicts.end()) {
        untried = candidate.engine.get();
        return {};
      }
      obstacle = verdict->second;
    } else if (options_.require_kvm && candidate.engine) {
      obstacle = "--require-kvm rules it out";
    }
    if (obstacle.empty() && !candidate.engine->uses_kvm()) {
      // Without KVM it would be of no use.
      std::erase_if(reasons, [](const std::string& reason) { return reason.ends_with(kNoFirecracker); });
    }
    if (obstacle.empty()) return {candidate.engine.get(), join(reasons, "; ")};
    reasons.push_back(candidate.name + ": " + obstacle);
  }
  fail(Code::wrong_state, "no engine can run sandboxes here. {}", join(reasons, "; "));
}

EngineChoice Engines::known_choice(const std::string& guest_kernel) {
  const vm::Engine* untried = nullptr;
  return decide(guest_kernel, untried);
}

Task<EngineChoice> Engines::choose(std::string guest_kernel, Trial trial) {
  const auto lock = co_await choosing_.lock();
  while (!choice_) {
    const vm::Engine* untried = nullptr;
    const EngineChoice choice = co_await offload([&] { return decide(guest_kernel, untried); });
    if (untried == nullptr) {
      choice_ = choice;
      if (!choice.passed_over.empty())
        report(fmt::format("falling back to the engine {}. {}", choice.engine->name(), choice.passed_over));
      break;
    }
    const auto error = co_await attempt(trial(*untried));
    // Any other error is the host's, and says nothing about the engine.
    if (error && error->code() != Code::timeout && error->code() != Code::bad_peer &&
        error->code() != Code::unreachable)
      throw Error(*error);
    co_await offload([&] {
      StringMap verdicts = load_verdicts(settings_);
      verdicts[trial_key(*untried, guest_kernel)] =
          error ? fmt::format("its trial boot failed ({})", cut(error->what(), '\n').before) : "";
      settings_.set_host_setting(kVerdictsSetting, encode(verdicts));
    });
  }
  co_return *choice_;
}

void Engines::forget_verdicts(store::HostSettings& settings) {
  settings.set_host_setting(kVerdictsSetting, "{}");
}

void Engines::copy_verdicts(store::HostSettings& from, store::HostSettings& to) {
  to.set_host_setting(kVerdictsSetting, encode(load_verdicts(from)));
}

std::string host_kernel() {
  utsname host{};
  ::uname(&host);
  return host.release;
}

std::string host_cpu() {
  // Reading it can wait for every core to report its speed.
  static const std::string info = read_file("/proc/cpuinfo");
  const std::string_view rest = std::string_view(info).substr(std::min(info.find("model name"), info.size()));
  return std::string(trim(cut(cut(rest, '\n').before, ':').after.value_or("")));
}

}  // namespace airlock::node
