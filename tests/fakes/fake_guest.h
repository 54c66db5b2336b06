// A guest that is only a few fields. It keeps them in a file of its machine's folder, so it outlives its
// daemon as a real guest does, and a copy of a state folder has copies of its guests.
#pragma once

#include "wire/agent.h"
#include "wire/channel.h"
#include "wire/shim.h"

namespace airlock::test {

struct FakeCommand {
  wire::CommandInfo info;
  std::string output;
  int64_t sleeps_until = 0;
  std::string waits_for_approval;
  int exit_code = 0;  // For when it has stopped sleeping and waiting.
};
BOOST_DESCRIBE_STRUCT(FakeCommand, (), (info, output, sleeps_until, waits_for_approval, exit_code))

// What a capture saves.
struct FakeMemory {
  std::string hostname;
  bool is_frozen = false;
  StringMap files;  // A flush copies them to the disk, except for those under /dev/shm.
  std::vector<FakeCommand> commands;
  std::vector<wire::MountVolume> mounts;  // The files under each go to its drive instead.
};
BOOST_DESCRIBE_STRUCT(FakeMemory, (), (hostname, is_frozen, files, commands, mounts))

struct FakeState {
  bool is_alive = true;
  bool ends_with_daemon = false;
  bool cpu_runs = false;
  FakeMemory memory;
  // The shim's part.
  std::optional<policy::Rulebook> rulebook;
  std::vector<std::string> secret_values;
  wire::Approvals approvals;
};
BOOST_DESCRIBE_STRUCT(FakeState, (),
                      (is_alive, ends_with_daemon, cpu_runs, memory, rulebook, secret_values, approvals))

class FakeGuest {
 public:
  // Takes up the state that the folder has, if it has one.
  explicit FakeGuest(const Path& folder);
  static std::optional<FakeState> state_in(const Path& folder);

  // Call it after each change to `state`.
  void note_change();
  Task<> wait_for_change() { return changed_.wait(); }
  void kill();

  // The memory and disk files have one line of JSON, and then a hole up to their size.
  static void write_image(const Path& file, const json::value& content, uint64_t size);
  static json::value read_image(const Path& file);
  void flush();
  void mount(const wire::MountVolume& request);
  // Like a real filesystem, it first writes what it has in memory over whatever the drive holds.
  void unmount(const std::string& drive);

  FakeState state;
  bool agent_is_stalled = false;

 private:
  Fd folder_;  // It follows the folder when that is renamed.
  Condition changed_;
};

// Both answer one call. tests/e2e/test_guest_contract.py holds them to what a real guest does.
Task<> answer_as_agent(FakeGuest& guest, wire::Channel& channel, wire::Call call);
Task<> answer_as_shim(FakeGuest& guest, wire::Channel& channel, wire::Call call);

}  // namespace airlock::test
