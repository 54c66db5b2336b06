#include "cli/mcp/tools.h"
#include "cli/session/command_stream.h"
#include "cli/ui/output.h"

namespace airlock::cli::mcp {
namespace {

// An image need not have bash.
constexpr const char* kBestShell = R"(command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1")";

struct RunArguments {
  std::string sandbox = kFirstSandbox;
  std::string command, workdir;
  std::optional<uint32_t> timeout_seconds;
  bool background = false;
};
BOOST_DESCRIBE_STRUCT(RunArguments, (), (sandbox, command, workdir, timeout_seconds, background))

struct OutputArguments {
  std::string sandbox = kFirstSandbox;
  std::string command_id;
  uint64_t offset = 0;
};
BOOST_DESCRIBE_STRUCT(OutputArguments, (), (sandbox, command_id, offset))

// The start and the end of an output of any length.
class Excerpt {
 public:
  void add(std::string_view bytes) {
    total_ += bytes.size();
    const size_t for_head = std::min(bytes.size(), kHalf - head_.size());
    head_ += bytes.substr(0, for_head);
    tail_ += bytes.substr(for_head);
    tail_.erase(0, tail_.size() - std::min(tail_.size(), kHalf));
  }

  std::string text(std::string_view command) const {
    const uint64_t missing = total_ - head_.size() - tail_.size();
    if (missing == 0) return head_ + tail_;
    return fmt::format("{}\n[{} bytes left out: call read_output with command_id {} and offset {}]\n{}",
                       head_, missing, command, head_.size(), tail_);
  }

 private:
  static constexpr size_t kHalf = kResultBytes / 2;
  std::string head_, tail_;
  uint64_t total_ = 0;
};

std::string describe_end(const api::ExitStatus& exit) {
  if (exit.timed_out) return "killed, since its time was up: raise timeout_seconds, or set background";
  if (exit.oom_killed) return "killed, since the sandbox ran out of memory";
  return exit.signal ? "ended by " + *exit.signal : "exit code " + text_of(exit.exit_code);
}

json::object with_note(const std::string& output, std::string_view note) {
  return text_block(
      fmt::format("{}{}[{}]", output, output.empty() || output.ends_with('\n') ? "" : "\n", note));
}

}  // namespace

json::object run_command(Call& call) {
  const auto arguments = call.arguments<RunArguments>();
  const SandboxRef place = call.resources.find(arguments.sandbox);
  api::Exec body{.argv = {"/bin/sh", "-c", kBestShell, "sh", arguments.command},
                 .workdir = arguments.workdir};
  if (arguments.timeout_seconds || !arguments.background)
    body.timeout_ms = arguments.timeout_seconds.value_or(120) * int64_t{1000};
  if (arguments.background) {
    body.mode = api::ExecMode::detach;
    const auto command = place.call(api::kExec(place.id), with_command_id(body));
    return text_block(
        fmt::format("Started with PID {}. To see its output, call read_output with command_id {}",
                    command.pid, command.id));
  }
  auto events = CommandStream::start(place.client, place.id, body);
  const std::string command = events.command();
  call.on_cancel([=] { place.client.call(api::kSignalCommand(place.id, command)); });
  Excerpt output;
  while (const auto event = events.next()) {
    if (event->exit) return with_note(output.text(command), describe_end(*event->exit));

    output.add(event->bytes);
  }
  fail(Code::unreachable, "the output ended without the command's status");
}

json::object read_output(Call& call) {
  const auto arguments = call.arguments<OutputArguments>();
  const SandboxRef place = call.resources.find(arguments.sandbox);
  auto events =
      CommandStream::read(place.client, place.id, arguments.command_id, arguments.offset, /*follow=*/false);

  std::string lost;
  std::string output;
  uint64_t start = arguments.offset;
  while (const auto event = events.next()) {
    if (event->exit) return with_note(lost + output, describe_end(*event->exit));
    if (event->missed > 0) {
      start += event->missed;
      lost = fmt::format("[the output before offset {} is no longer kept]\n", start);
    }
    output += event->bytes;
    if (output.size() > kResultBytes)
      return with_note(lost + output.substr(0, kResultBytes),
                       fmt::format("there is more: go on from offset {}", start + kResultBytes));
  }
  return with_note(lost + output,
                   fmt::format("it is still running: go on from offset {}", start + output.size()));
}

}  // namespace airlock::cli::mcp
