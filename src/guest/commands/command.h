// One command: its process, its streams and its output.
#pragma once

#include "base/os/process.h"
#include "guest/commands/cgroups.h"
#include "guest/commands/named_readers.h"
#include "guest/commands/program_start.h"
#include "wire/agent.h"
#include "wire/channel.h"

namespace airlock::guest {

class Command {
 public:
  // Makes the process. Nothing is read from it until run().
  Command(const wire::StartCommand& request, int64_t number, std::unique_ptr<CommandCgroup> cgroup);

  // Throws if the program could not be started.
  Task<> wait_until_started();
  Task<> wait_until_ended() { return ended_.wait(); }
  Task<bool> wait_until_ended(Duration limit) { return ended_.wait_for(limit); }
  // Collects output and enforces the timeout. It ends when the process has ended and nothing holds its
  // streams: what the command left in the background may go on writing.
  Task<> run();
  void on_exit(ExitStatus status);

  // Sends output from the reader's place and, if the command has ended, its exit.
  Task<> send_output(wire::Channel& channel, OutputLog::Reader& reader, bool follow);
  Task<> receive_input(wire::Channel& channel, wire::WriteInput request);
  void signal(int number, bool descendants);
  void close_output(bool error_stream);
  void resize(TerminalSize size);

  wire::CommandInfo info() const;
  const std::string& id() const { return info_.id; }
  pid_t pid() const { return info_.pid; }
  bool has_ended() const { return ended_.is_set(); }
  // Whether it has ended and left no process behind.
  bool is_over() { return has_ended() && cgroup_->try_remove(); }
  OutputLog& log() { return log_; }
  NamedReaders& readers() { return readers_; }
  // Call it after a reader has moved on or gone, since the command may be waiting for that.
  void note_progress() { log_drained_.notify_all(); }

 private:
  struct Output {
    OutputLog::Source source;
    std::optional<Pollable> pipe;
    Event close_requested;
  };
  std::vector<Fd> open_streams(const wire::StartCommand& request, uid_t owner);
  Task<> collect_until_closed(Output& output);
  Task<> collect(Output& output);
  Task<> wait_for_room();
  Task<> watch_for_stall();
  // Returns the number of bytes, 0 at the stream's end, or nothing if it would block.
  std::optional<size_t> read_once(Output& output);
  Task<> enforce_timeout();
  Task<bool> wait_while_running(Duration limit);
  Task<> write_input(std::string_view bytes, const wire::WriteInput& request);

  wire::CommandInfo info_;
  std::optional<Duration> timeout_;
  bool timed_out_ = false;
  std::unique_ptr<CommandCgroup> cgroup_;
  std::unique_ptr<ProgramStart> start_;
  // The process's ends of its output pipes. While the agent has them too, the process's exit wakes it only
  // once.
  std::vector<Fd> held_ends_;

  std::optional<FdStream> input_;
  AsyncMutex input_mutex_;
  // How much input has arrived from each named writer. The empty name stands for all input.
  std::map<std::string, uint64_t> bytes_by_writer_{{"", 0}};
  bool mid_line_ = false;
  Output out_{OutputLog::Source::out};
  Output err_{OutputLog::Source::err};
  OutputLog log_;
  NamedReaders readers_{log_};
  uint64_t offset_at_exit_ = 0;
  Condition log_grew_;
  Condition log_drained_;
  Event ended_;
};

}  // namespace airlock::guest
