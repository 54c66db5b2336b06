// The table of commands. It remembers those that have ended, within bounds, so that a client can come back
// for them.
#pragma once

#include <set>

#include "guest/commands/command.h"

namespace airlock::guest {

class Commands {
 public:
  explicit Commands(Executor executor) : running_(std::move(executor)) {}

  // Both of these answer on `channel` themselves.
  Task<> start(wire::Channel& channel, wire::StartCommand request);
  Task<> read_output(wire::Channel& channel, wire::ReadOutput request);

  void acknowledge(const wire::AcknowledgeOutput& request) const;
  wire::AbsentReaders release_readers(const wire::ReleaseReaders& request) const;
  void release_all_readers() const;

  std::shared_ptr<Command> find(const std::string& id) const;
  wire::CommandList list(bool only_running) const;
  wire::Activity activity() const;
  // Clears away what old commands have left, and makes ready what the next ones need.
  void tidy_up();
  // As PID 1 we inherit every orphan, so this reaps more than our commands.
  void reap_children();

 private:
  Task<> rejoin(wire::Channel& channel, wire::StartCommand request);
  Task<> run(std::shared_ptr<Command> command, bool unlisted);
  void forget_old_commands();
  std::unique_ptr<CommandCgroup> take_cgroup(bool resident);

  std::list<std::shared_ptr<Command>> commands_;  // Those that ended longest ago come first.
  int64_t started_ = 0;
  // A cgroup takes longer to make than a short command takes to run, so the next ones are made beforehand.
  std::list<std::unique_ptr<CommandCgroup>> spare_cgroups_;
  uint64_t cgroups_made_ = 0;
  std::set<std::string> started_once_;  // Their ids, which are never forgotten.
  SteadyClock::time_point last_reaped_ = SteadyClock::now();
  TaskGroup running_;
};

}  // namespace airlock::guest
