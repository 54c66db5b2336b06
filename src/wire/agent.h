// The calls that airlock-guest answers. Whatever it replies is untrusted.
#pragma once

#include "wire/frame.h"

namespace airlock::wire {

// Once, after a boot.
struct Initialize {
  static constexpr std::string_view kOp = "initialize";
  using Reply = Done;
  std::string root_certificate;
  std::string root_hashed_name;
};
BOOST_DESCRIBE_STRUCT(Initialize, (), (root_certificate, root_hashed_name))

// Before a capture: stops all commands.
struct Freeze {
  static constexpr std::string_view kOp = "freeze";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(Freeze, (), ())

// After a boot or a restore: gives the guest its own name, time and randomness, and only then lets commands
// run.
struct Awaken {
  static constexpr std::string_view kOp = "awaken";
  using Reply = Done;
  int64_t time_ns = 0;
  std::string hostname;
  std::string entropy_base64;
};
BOOST_DESCRIBE_STRUCT(Awaken, (), (time_ns, hostname, entropy_base64))

struct TerminalSize {
  uint16_t rows = 24;
  uint16_t cols = 80;
};
BOOST_DESCRIBE_STRUCT(TerminalSize, (), (rows, cols))

struct CommandExit {
  int exit_code = 0;
  int signal = 0;
  bool timed_out = false;
  bool oom_killed = false;
  int64_t ended_at = 0;
};
BOOST_DESCRIBE_STRUCT(CommandExit, (), (exit_code, signal, timed_out, oom_killed, ended_at))

struct CommandInfo {
  std::string id;
  std::vector<std::string> argv;  // Shortened if it is very long.
  std::string user;
  int pid = 0;
  bool tty = false;
  int64_t started_at = 0;
  uint64_t output_bytes = 0;
  std::optional<CommandExit> exit;
  int64_t number = 0;  // Rises with each command.
};
BOOST_DESCRIBE_STRUCT(CommandInfo, (), (id, argv, user, pid, tty, started_at, output_bytes, exit, number))

// With `follow`, the reply is followed by the command's output, as for ReadOutput.
struct StartCommand {
  static constexpr std::string_view kOp = "start";
  using Reply = CommandInfo;
  std::string id;
  std::vector<std::string> argv;
  StringMap env;
  std::string cwd;   // Empty for the user's home.
  std::string user;  // NAME or UID, and optionally :GROUP. Empty for root.
  std::optional<int64_t> timeout_ms;
  std::optional<TerminalSize> tty;
  bool open_stdin = false;
  bool follow = false;
  bool unlisted = false;  // For our own commands, which users have no business seeing.
};
BOOST_DESCRIBE_STRUCT(StartCommand, (),
                      (id, argv, env, cwd, user, timeout_ms, tty, open_stdin, follow, unlisted))

// An offset counts the bytes of both streams, in the order in which they were read. After the reply come data
// frames and OutputNotes, and last an end frame.
struct ReadOutput {
  static constexpr std::string_view kOp = "output";
  using Reply = CommandInfo;
  std::string id;
  uint64_t offset = 0;
  bool follow = false;
};
BOOST_DESCRIBE_STRUCT(ReadOutput, (), (id, offset, follow))

struct OutputNote {
  uint64_t missed = 0;  // That many bytes are no longer held.
  std::optional<CommandExit> exit;
};
BOOST_DESCRIBE_STRUCT(OutputNote, (), (missed, exit))

// The uploads. After the first reply the caller sends data frames and an end frame, and gets a second Done.
struct WriteInput {
  static constexpr std::string_view kOp = "input";
  using Reply = Done;
  std::string id;
  bool close = false;
};
BOOST_DESCRIBE_STRUCT(WriteInput, (), (id, close))

struct WritePath {
  static constexpr std::string_view kOp = "write";
  using Reply = Done;
  std::string path;
  std::string user;
  bool archive = false;  // The data is a tar stream, and `path` the folder to unpack it in.
  std::optional<uint32_t> mode;
  std::string owner;  // If set, root does the writing, and this account gets what is made.
};
BOOST_DESCRIBE_STRUCT(WritePath, (), (path, user, archive, mode, owner))

// After the reply come data frames and an end frame.
struct ReadPath {
  static constexpr std::string_view kOp = "read";
  using Reply = Done;
  std::string path;
  std::string user;
  bool archive = false;
};
BOOST_DESCRIBE_STRUCT(ReadPath, (), (path, user, archive))

BOOST_DEFINE_FIXED_ENUM_CLASS(FileType, uint8_t, file, directory, other)

struct FileInfo {
  FileType type = FileType::other;  // Of a link's target.
  uint64_t size = 0;
  uint32_t mode = 0;
  int64_t modified_at = 0;
  std::optional<std::string> link_target;
};
BOOST_DESCRIBE_STRUCT(FileInfo, (), (type, size, mode, modified_at, link_target))

struct StatPath {
  static constexpr std::string_view kOp = "stat";
  using Reply = FileInfo;
  std::string path;
  std::string user;
};
BOOST_DESCRIBE_STRUCT(StatPath, (), (path, user))

struct CommandList {
  std::vector<CommandInfo> items;
};
BOOST_DESCRIBE_STRUCT(CommandList, (), (items))

struct ListCommands {
  static constexpr std::string_view kOp = "list";
  using Reply = CommandList;
};
BOOST_DESCRIBE_STRUCT(ListCommands, (), ())

struct GetCommand {
  static constexpr std::string_view kOp = "get";
  using Reply = CommandInfo;
  std::string id;
};
BOOST_DESCRIBE_STRUCT(GetCommand, (), (id))

struct SignalCommand {
  static constexpr std::string_view kOp = "signal";
  using Reply = Done;
  std::string id;
  int signal = 0;
  bool descendants = true;  // Otherwise only its process group, as a terminal does.
};
BOOST_DESCRIBE_STRUCT(SignalCommand, (), (id, signal, descendants))

// As when the reader of a pipe leaves: the command's next write to that stream fails.
struct CloseOutput {
  static constexpr std::string_view kOp = "close_output";
  using Reply = Done;
  std::string id;
  bool error_stream = false;
};
BOOST_DESCRIBE_STRUCT(CloseOutput, (), (id, error_stream))

struct ResizeTerminal {
  static constexpr std::string_view kOp = "resize";
  using Reply = Done;
  std::string id;
  TerminalSize size;
};
BOOST_DESCRIBE_STRUCT(ResizeTerminal, (), (id, size))

}  // namespace airlock::wire
