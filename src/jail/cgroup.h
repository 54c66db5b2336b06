// Caps on a jail's CPU, memory and tasks: with cgroup v2, or with v1 where the host has no v2 controllers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/os/fd.h"

namespace airlock::jail {

struct Limits {
  uint32_t cpu_percent = 0;
  uint64_t memory_bytes = 0;
  uint32_t tasks = 0;
  // These two need no cgroup.
  uint64_t file_bytes = 0;  // The largest file that it may write.
  uint64_t descriptors = 0;
};

// Where this process may make cgroups.
struct CgroupPlace {
  static CgroupPlace find();
  std::vector<std::string> uncapped() const;
  // For people.
  std::string describe() const;

  bool v2 = false;
  // The parent folder for each controller, or empty if that one cannot be used. With v2 they are the same.
  Path cpu;
  Path memory;
  Path pids;
};

class Cgroup {
 public:
  // Its folders are first noted in the file `ledger`, so that they can be removed even if we are killed.
  Cgroup(const std::string& name, const Limits& limits, const Path& ledger);
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup() { remove(); }

  // A child gets in either by being born in this folder (v2; otherwise it is -1), or by calling join() (v1).
  int birthplace() const { return birthplace_.get(); }
  void join() const;
  bool ran_out_of_memory() const;

 private:
  void apply(const CgroupPlace& place, const std::string& name, const Limits& limits);
  void remove() noexcept;

  std::vector<Path> folders_;
  Path memory_events_;
  Fd birthplace_;
};

}  // namespace airlock::jail
