// Commands in a sandbox, and their input and output.
#pragma once

#include <variant>

#include "api/common.h"
#include "model/guest.h"

namespace airlock::api {

// `wait` answers when the process ends, `stream` sends events as they happen, and `detach` answers once the
// process has started.
BOOST_DEFINE_FIXED_ENUM_CLASS(ExecMode, uint8_t, wait, stream, detach)
BOOST_DEFINE_FIXED_ENUM_CLASS(CommandState, uint8_t, running, exited)
BOOST_DEFINE_FIXED_ENUM_CLASS(OutputStream, uint8_t, stdout, stderr)

// A random name of up to 64 letters, digits, `-` and `_`. The command then waits for this reader to
// acknowledge its output, also while the reader is reconnecting.
using ReaderName = std::string;

// {"required": ["argv"]}
struct Exec {
  Strings argv;         // The program and its arguments. No shell is involved. {"minItems": 1}
  StringMap env;        // These add to the sandbox's own variables.
  std::string workdir;  // The sandbox's by default, or else the user's home.
  std::string user;     // `USER[:GROUP]`, by name or id. The image's by default, or else root.
  // After this long, the command is killed with all its descendants. {"minimum": 1}
  std::optional<int64_t> timeout_ms;
  std::optional<TerminalSize> tty;
  // With `tty`: the user's terminal type. It becomes `TERM` if the guest has a description of it, and
  // `xterm-256color` does otherwise.
  std::optional<std::string> term;
  std::optional<std::string> stdin_;
  std::optional<std::string> stdin_base64;
  bool open_stdin = false;  // Keep standard input open for later writes.
  ExecMode mode = ExecMode::wait;
  // The most that is kept of each stream, in the mode `wait`. {"minimum": 0, "maximum": 67108864}
  uint64_t max_output_bytes = 4'194'304;
  // The command's id: `cmd` and 16 to 61 random letters and digits. A second call with the same id attaches
  // to the first call's command.
  std::string id;
  ReaderName reader;
};
BOOST_DESCRIBE_STRUCT(Exec, (),
                      (argv, env, workdir, user, timeout_ms, tty, term, stdin_, stdin_base64, open_stdin,
                       mode, max_output_bytes, id, reader))

// {"required": ["reader", "offset"]}
struct AcknowledgeOutput {
  std::string reader;
  uint64_t offset = 0;  // {"minimum": 0}
};
BOOST_DESCRIBE_STRUCT(AcknowledgeOutput, (), (reader, offset))

struct CloseOutput {
  OutputStream stream = OutputStream::stdout;
};
BOOST_DESCRIBE_STRUCT(CloseOutput, (), (stream))

struct SignalCommand {
  std::string signal = "SIGKILL";  // The signal's name or number.
  bool descendants = true;         // If false, only the command's process group gets the signal.
};
BOOST_DESCRIBE_STRUCT(SignalCommand, (), (signal, descendants))

struct CommandQuery {
  std::optional<CommandState> state;
};
BOOST_DESCRIBE_STRUCT(CommandQuery, (), (state))

struct OutputQuery {
  uint64_t offset = 0;  // {"minimum": 0}
  bool follow = false;  // Go on until the command ends.
  ReaderName reader;
};
BOOST_DESCRIBE_STRUCT(OutputQuery, (), (offset, follow, reader))

struct StdinQuery {
  bool close = false;  // Close standard input at the body's end.
  // Where in the input this body begins. What the command already has is skipped. {"minimum": 0}
  std::optional<uint64_t> offset;
  // A name of your own. With it, `offset` counts only what was sent under that name, so that several clients
  // can type into one terminal. {"pattern": "^[A-Za-z0-9_-]{0,64}$"}
  std::string writer;
};
BOOST_DESCRIBE_STRUCT(StdinQuery, (), (close, offset, writer))

struct ExitStatus {
  // 128 plus the signal's number if a signal ended the command. Null while it runs.
  std::optional<int> exit_code;
  std::optional<std::string> signal;  // Such as SIGKILL.
  bool timed_out = false;
  // True if the command failed, and the guest's kernel killed one of its processes for lack of memory.
  bool oom_killed = false;
  std::optional<Time> ended_at;
};
BOOST_DESCRIBE_STRUCT(ExitStatus, (), (exit_code, signal, timed_out, oom_killed, ended_at))

struct CommandSummary {
  std::string id;  // An id is never reused.
  Name<CommandState> state;
  Strings argv;  // Shortened if it is longer than 1 KiB.
  std::string user;
  int pid = 0;
  bool tty = false;
  Time started_at;
  uint64_t output_bytes = 0;  // The offset of the output's end.
};
BOOST_DESCRIBE_STRUCT(CommandSummary, (), (id, state, argv, user, pid, tty, started_at, output_bytes))

struct Command : CommandSummary, ExitStatus {};
BOOST_DESCRIBE_STRUCT(Command, (CommandSummary, ExitStatus), ())

// The output as text. Bytes that are not UTF-8 appear as U+FFFD.
using OutputText = std::string;
// The exact bytes, only if they are not UTF-8.
using ExactOutput = std::optional<std::string>;
// True if there was more than `max_output_bytes`.
using IsTruncated = bool;

struct ExecResult : Command {
  OutputText stdout_;
  ExactOutput stdout_base64;
  IsTruncated stdout_truncated = false;
  OutputText stderr_;
  ExactOutput stderr_base64;
  IsTruncated stderr_truncated = false;
};
BOOST_DESCRIBE_STRUCT(ExecResult, (Command),
                      (stdout_, stdout_base64, stdout_truncated, stderr_, stderr_base64, stderr_truncated))

struct CommandEvent {
  std::string type = "command";
  Command command;
};
BOOST_DESCRIBE_STRUCT(CommandEvent, (), (type, command))

struct DataEvent {
  OutputStream type = OutputStream::stdout;
  uint64_t offset = 0;
  std::string base64;
};
BOOST_DESCRIBE_STRUCT(DataEvent, (), (type, offset, base64))

struct GapEvent {
  std::string type = "gap";
  uint64_t offset = 0;
  uint64_t missed = 0;  // That many bytes are no longer kept.
};
BOOST_DESCRIBE_STRUCT(GapEvent, (), (type, offset, missed))

struct ExitEvent : ExitStatus {
  std::string type = "exit";
  uint64_t offset = 0;
};
BOOST_DESCRIBE_STRUCT(ExitEvent, (ExitStatus), (type, offset))

// Only for a named reader: why the command is not running, or that it is running again.
struct NoticeEvent {
  std::string type = "notice";
  std::string message;
};
BOOST_DESCRIBE_STRUCT(NoticeEvent, (), (type, message))

// One line of a stream. An offset counts the bytes of both standard output and standard error. Only an `exit`
// event says that the command has ended.
using OutputEvent = std::variant<CommandEvent, DataEvent, GapEvent, ExitEvent, NoticeEvent, ErrorEvent>;

}  // namespace airlock::api
