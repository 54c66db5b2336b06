// Watches on folders. They gather events between calls, and so last across a pause, a fork and a new daemon.
#pragma once

#include <list>

#include "base/async/task.h"
#include "wire/agent.h"

namespace airlock::guest {

class Watches {
 public:
  explicit Watches(Executor executor) : readers_(std::move(executor)) {}

  void start(const wire::StartWatch& request);
  Task<wire::FileEvents> read(wire::ReadWatch request);
  void stop(const std::string& id);

 private:
  class Watch;
  std::shared_ptr<Watch> find(const std::string& id) const;
  static Task<> keep_reading(std::shared_ptr<Watch> watch);

  std::list<std::shared_ptr<Watch>> watches_;  // Those that were read longest ago come first.
  TaskGroup readers_;
};

}  // namespace airlock::guest
