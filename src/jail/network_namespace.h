// A network namespace that its owner never enters, so that the owner can still reach the outside.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/os/fd.h"

namespace airlock::jail {

// It lasts as long as this object, or a process or socket in it. The owning process must have only one
// thread.
class NetworkNamespace {
 public:
  // Without privilege it is wrapped in a user namespace.
  explicit NetworkNamespace(bool privileged);

  // For a forked child. There is no way back.
  void enter() const;

  // These run `work` in a short-lived helper process that shares our descriptors, and rethrow its error.
  std::string run_inside(const std::function<std::string()>& work) const;
  std::vector<Fd> open_inside(const std::function<std::vector<Fd>()>& work) const;

 private:
  Fd user_;
  Fd network_;
};

}  // namespace airlock::jail
