// Takes a new process from the agent to a command's program.
//
// The process shares the agent's memory until then, since a fork would copy page tables and make the agent
// fault on every page that it next writes. posix_spawn() does the same, but it cannot change the account, and
// it blocks its caller, which a frozen cgroup or a stalled filesystem could make last for ever.
#pragma once

#include <array>
#include <atomic>

#include "base/async/stream.h"
#include "guest/account.h"
#include "wire/agent.h"

namespace airlock::guest {

// It must last until its process has reached the program or has ended.
class ProgramStart {
 public:
  ProgramStart(const wire::StartCommand& request, Account account, std::vector<std::string> environment);
  ProgramStart(const ProgramStart&) = delete;
  ProgramStart& operator=(const ProgramStart&) = delete;

  // The streams become its descriptors 0, 1 and 2, and must have higher numbers. The caller reaps the
  // process.
  pid_t begin(std::array<int, 3> streams, int cgroup);
  // Returns when the process has reached the program or has ended.
  Task<> wait();
  void throw_if_failed() const;

 private:
  enum class Step : uint8_t { none, terminal, network, account, folder, streams, program };

  // These run in the new process. They may not allocate, throw or set errno, since all of that is the
  // agent's.
  [[noreturn]] static void run_process(void* start);
  void require(Step step, long result);
  void leave_network();
  void assume_account();
  [[noreturn]] void run_program();

  std::vector<std::string> arguments_;
  std::vector<std::string> environment_;
  Account account_;
  std::string workdir_;
  bool has_terminal_;
  bool leaves_network_;
  std::string folder_;
  std::vector<std::string> program_paths_;  // In the order of the PATH.
  std::vector<const char*> argv_;           // With room for a shell before the first argument.
  std::vector<const char*> envp_;
  std::array<int, 3> streams_{};

  Fd exec_pipe_;  // The process has its other end, until its exec.
  std::atomic<Step> failed_step_ = Step::none;
  std::atomic<int> error_ = 0;
  alignas(16) std::array<char, 4096> stack_;
};

}  // namespace airlock::guest
