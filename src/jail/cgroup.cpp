#include "jail/cgroup.h"

#include <algorithm>

#include <unistd.h>

#include "base/error.h"
#include "base/os/cgroup_files.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/text.h"

namespace airlock::jail {
namespace {

constexpr std::string_view kRoot = "/sys/fs/cgroup";
constexpr uint64_t kCpuPeriodMicroseconds = 100'000;

bool lists(const Path& file, std::string_view word) {
  const std::string text = read_file_if_present(file).value_or("");
  return std::ranges::count(split(trim(text), ' '), word) > 0;
}

bool may_create_in(const Path& folder) {
  return ::access(folder.c_str(), W_OK) == 0 && ::access((folder / "cgroup.procs").c_str(), W_OK) == 0;
}

// A v2 cgroup that has processes cannot have capped children, so ours go beside it, or higher up.
CgroupPlace find_v2() {
  for (Path relative = own_cgroup("");; relative = relative.parent_path()) {
    const Path folder = kRoot / relative;
    const Path enabled = folder / "cgroup.subtree_control";
    if (may_create_in(folder) && (relative.empty() || read_file(folder / "cgroup.procs").empty())) {
      const auto usable = [&](const std::string& controller) {
        const Fd file(::open(enabled.c_str(), O_WRONLY | O_CLOEXEC));
        const std::string request = "+" + controller;
        return lists(enabled, controller) || ::write(file.get(), request.data(), request.size()) > 0 ? folder
                                                                                                     : Path();
      };
      if (!usable("memory").empty()) return {true, usable("cpu"), folder, usable("pids")};
    }
    if (relative.empty()) return {.v2 = true};
  }
}

Path find_v1(std::string_view controller) {
  // In a container, our own cgroup may be what is mounted as the top.
  for (const Path& folder : {Path(kRoot) / controller / own_cgroup(controller), Path(kRoot) / controller}) {
    if (may_create_in(folder)) return fs::canonical(folder);
  }
  return {};
}

}  // namespace

CgroupPlace CgroupPlace::find() {
  if (lists(Path(kRoot) / "cgroup.controllers", "memory")) return find_v2();
  return {false, find_v1("cpu"), find_v1("memory"), find_v1("pids")};
}

std::vector<std::string> CgroupPlace::uncapped() const {
  std::vector<std::string> names;
  if (cpu.empty()) names.emplace_back("CPU");
  if (memory.empty()) names.emplace_back("memory");
  if (pids.empty()) names.emplace_back("tasks");
  return names;
}

std::string CgroupPlace::describe() const {
  if (!uncapped().empty()) return "no cgroup caps a jail's " + join(uncapped(), ", ");
  return fmt::format("cgroup {} caps each jail's CPU, memory and tasks", v2 ? "v2" : "v1");
}

Cgroup::Cgroup(const std::string& name, const Limits& limits, const Path& ledger) {
  const CgroupPlace place = CgroupPlace::find();
  ScopeExit undo([this] { remove(); });
  for (const Path& parent : {place.cpu, place.memory, place.pids}) {
    const Path folder = parent / name;
    if (parent.empty() || std::ranges::count(folders_, folder) > 0) continue;
    write_all(open_file(ledger, O_WRONLY | O_CREAT | O_APPEND).get(), folder.native() + "\n");
    fs::create_directory(folders_.emplace_back(folder));
  }
  apply(place, name, limits);
  if (place.v2 && !folders_.empty()) birthplace_ = open_file(folders_[0], O_PATH | O_DIRECTORY);
  undo.dismiss();
}

void Cgroup::apply(const CgroupPlace& place, const std::string& name, const Limits& limits) {
  const auto set = [&](const Path& parent, const char* file, const std::string& value) {
    if (!parent.empty()) write_file(parent / name / file, value);
  };
  const uint64_t quota = kCpuPeriodMicroseconds * limits.cpu_percent / 100;
  if (place.v2) {
    set(place.cpu, "cpu.max", fmt::format("{} {}", quota, kCpuPeriodMicroseconds));
  } else {
    set(place.cpu, "cpu.cfs_period_us", std::to_string(kCpuPeriodMicroseconds));
    try {
      set(place.cpu, "cpu.cfs_quota_us", std::to_string(quota));
    } catch (const Error& error) {
      // v1 refuses a quota above an ancestor's, which then is the tighter cap anyway.
      if (error.system_error() != EINVAL) throw;
    }
  }
  set(place.memory, place.v2 ? "memory.max" : "memory.limit_in_bytes", std::to_string(limits.memory_bytes));
  // A guest's memory and a gateway's secrets stay off the disk. These files are missing if the kernel counts
  // no swap.
  const auto set_if_present = [&](const char* file, const std::string& value) {
    if (!place.memory.empty() && fs::exists(place.memory / name / file)) set(place.memory, file, value);
  };
  set_if_present("memory.swap.max", "0");
  set_if_present("memory.memsw.limit_in_bytes", std::to_string(limits.memory_bytes));
  set_if_present("memory.swappiness", "0");
  set(place.pids, "pids.max", std::to_string(limits.tasks));
  if (!place.memory.empty())
    memory_events_ = place.memory / name / (place.v2 ? "memory.events" : "memory.oom_control");
}

void Cgroup::join() const {
  if (birthplace_) return;
  // Moving only the calling thread, which is all there is, spares the kernel a wait for RCU.
  for (const Path& folder : folders_) write_file(folder / "tasks", "0");
}

bool Cgroup::ran_out_of_memory() const {
  return !memory_events_.empty() && counts_oom_kill(read_file(memory_events_));
}

void Cgroup::remove() noexcept {
  for (const Path& folder : folders_) remove_cgroup(folder);
}

}  // namespace airlock::jail
