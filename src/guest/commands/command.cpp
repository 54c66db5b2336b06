#include "guest/commands/command.h"

#include <algorithm>
#include <array>
#include <csignal>

#include <pty.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/units.h"
#include "guest/account.h"
#include "guest/commands/environment.h"

namespace airlock::guest {
namespace {

constexpr size_t kLogBytes = 4 * kMiB;
// A reader that takes nothing for this long, while the log is full, has stalled.
constexpr Duration kStallTime = 5s;
constexpr size_t kMaxWriters = 1024;

// Keeps the list of commands small, whatever was run.
std::vector<std::string> abridged(const std::vector<std::string>& argv) {
  std::vector<std::string> kept;
  size_t room = 1024;
  for (const auto& argument : argv) {
    if (argument.size() >= room) {
      kept.push_back(argument.substr(0, room) + "...");
      break;
    }
    kept.push_back(argument);
    room -= argument.size() + 1;
  }
  return kept;
}

// Without this, Backspace at a plain prompt erases one byte of a character.
void use_utf8(const Fd& terminal) {
  termios settings{};
  check(::tcgetattr(terminal.get(), &settings), "read a terminal's settings");
  settings.c_iflag |= IUTF8;
  check(::tcsetattr(terminal.get(), TCSANOW, &settings), "set up a terminal");
}

}  // namespace

Command::Command(const wire::StartCommand& request, int64_t number, std::unique_ptr<CommandCgroup> cgroup)
    : timeout_(request.timeout_ms), cgroup_(std::move(cgroup)), log_(kLogBytes) {
  const Account account = Account::find(request.user);
  std::vector<Fd> streams = open_streams(request, account.uid);
  start_ = std::make_unique<ProgramStart>(request, account, environment_for(request, account));
  const pid_t pid =
      start_->begin({streams[0].get(), streams[1].get(), streams[2].get()}, cgroup_->open().get());
  if (!request.tty) std::move(streams.begin() + 1, streams.end(), std::back_inserter(held_ends_));
  info_ = {request.id, abridged(request.argv), account.name, pid, request.tty.has_value(), now_ms()};
  info_.number = number;
  info_.note = request.note;
}

// Returns the child's ends. They are given to its account, or it could not open /dev/stdout.
std::vector<Fd> Command::open_streams(const wire::StartCommand& request, uid_t owner) {
  std::vector<Fd> ends(3);
  if (request.tty) {
    Fd master = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
    check(::unlockpt(master.get()), "unlock a terminal");
    const Fd terminal(
        check(::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
    use_utf8(terminal);
    for (Fd& end : ends) end = duplicate(terminal.get());
    input_.emplace(duplicate(master.get()));
    out_.pipe.emplace(std::move(master));
    resize(*request.tty);
  } else {
    if (request.open_stdin) {
      Pipe pipe = make_pipe();
      input_.emplace(std::move(pipe.write));
      ends[0] = std::move(pipe.read);
    }
    for (Output* output : {&out_, &err_}) {
      Pipe pipe = make_pipe();
      output->pipe.emplace(std::move(pipe.read));
      ends[output == &out_ ? 1 : 2] = std::move(pipe.write);
    }
  }
  for (const Fd& end : ends) {
    if (end && owner != 0) check(::fchown(end.get(), owner, -1), "hand over a stream");
  }
  if (!ends[0]) ends[0] = open_file("/dev/null", O_RDWR);
  return ends;
}

Task<> Command::wait_until_started() {
  if (!has_ended()) co_await start_->wait();
  std::exchange(start_, nullptr)->throw_if_failed();
}

Task<> Command::run() {
  co_await both(both(collect_until_closed(out_), collect_until_closed(err_)), enforce_timeout());
  // Closing the last handle of a terminal hangs up its process, so this one stays open until that has ended.
  const auto lock = co_await input_mutex_.lock();
  input_.reset();
}

Task<> Command::collect_until_closed(Output& output) {
  if (output.pipe) co_await output.close_requested.unless_set(collect(output));
  output.pipe.reset();
}

void Command::close_output(bool error_stream) {
  if (!info_.tty) return (error_stream ? err_ : out_).close_requested.set();
  if (!input_) return;
  // A signal alone is not enough: bash loses a SIGHUP that comes while it handles a Ctrl-C.
  const Fd terminal(
      check(::ioctl(input_->fd(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
  check(::ioctl(terminal.get(), TIOCVHANGUP), "hang up a terminal");
}

Task<> Command::collect(Output& output) {
  do {
    co_await output.pipe->probably_readable();
    if (log_.is_full()) co_await race_with_head_start(kStallTime / 2, wait_for_room(), watch_for_stall());
  } while (read_once(output) != 0);
}

Task<> Command::wait_for_room() {
  while (log_.is_full()) co_await log_drained_.wait();
}

// A reader must be waiting at two checks in a row, since after a restart readers come back one by one.
Task<> Command::watch_for_stall() {
  for (bool was_waiting = false; log_.is_full();) {
    if (was_waiting) log_.pass_over_stalled_readers();
    was_waiting = log_.keeps_a_reader_waiting();
    if (log_.is_full()) co_await sleep_for(kStallTime / 2);
  }
}

std::optional<size_t> Command::read_once(Output& output) {
  if (!output.pipe) return 0;
  // Not on the stack, which is probed page by page: after a restore or a file worker's fork, each of those
  // would be a fault.
  static std::array<char, 65536> buffer;
  const ssize_t count = ::read(output.pipe->fd(), buffer.data(), buffer.size());
  if (count < 0 && errno == EAGAIN) return std::nullopt;
  // A terminal ends with EIO.
  if (count <= 0) return 0;
  log_.append(output.source, {buffer.data(), static_cast<size_t>(count)});
  log_grew_.notify_all();
  return count;
}

// Returns whether the process has ended. The guest's clock runs on while the host has stopped its VMM for
// want of disk space. Such a stop, however long, takes at most one step of this wait.
Task<bool> Command::wait_while_running(Duration limit) {
  constexpr Duration kStep = 1s;
  while (limit > 0ms && !has_ended()) {
    const auto begun = SteadyClock::now();
    co_await ended_.wait_for(std::min(limit, kStep));
    limit -= std::min(elapsed_since(begun), 2 * kStep);
  }
  co_return has_ended();
}

Task<> Command::enforce_timeout() {
  if (timeout_ && !co_await wait_while_running(*timeout_)) {
    timed_out_ = true;
    signal(SIGKILL, /*descendants=*/true);
  }
  co_await ended_.wait();
  held_ends_.clear();
}

void Command::on_exit(ExitStatus status) {
  // All that the process wrote is in its pipes by now. The bound is the largest pipe: a background process
  // may keep it from ever running dry.
  for (Output* output : {&out_, &err_}) {
    const uint64_t limit = log_.end() + kMiB;
    while (log_.end() < limit && read_once(*output).value_or(0) > 0) {
    }
  }
  offset_at_exit_ = log_.end();
  info_.note.clear();
  info_.exit = {.exit_code = status.code,
                .signal = status.signal,
                .timed_out = timed_out_,
                .oom_killed = !status.success() && cgroup_->saw_oom_kill(),
                .ended_at = now_ms()};
  ended_.set();
  log_grew_.notify_all();
}

Task<> Command::send_output(wire::Channel& channel, OutputLog::Reader& reader, bool follow) {
  const uint64_t end_at_start = log_.end();
  const auto stop_at = [&] { return std::max(end_at_start, offset_at_exit_); };

  while (reader.offset() < stop_at() || (follow && !has_ended())) {
    const auto piece = reader.next();
    if (piece.missed > 0) channel.enqueue(wire::OutputNote{.missed = piece.missed});
    if (piece.bytes.empty()) {
      co_await (channel.backlog() > 0 ? channel.flush() : log_grew_.wait());
      continue;
    }
    log_drained_.notify_all();
    const bool is_error = piece.source == OutputLog::Source::err;
    channel.enqueue_frame(is_error ? wire::FrameType::error_data : wire::FrameType::data, piece.bytes);
    if (channel.backlog() > 1) co_await channel.flush();
  }
  if (has_ended()) channel.enqueue(wire::OutputNote{.exit = info_.exit});
  channel.enqueue_frame(wire::FrameType::end, {});
  co_await channel.end_call();
}

Task<> Command::receive_input(wire::Channel& channel, wire::WriteInput request) {
  if (!input_ || has_ended()) fail(Code::wrong_state, "the standard input of command {} is closed", id());
  if (!bytes_by_writer_.contains(request.writer) && bytes_by_writer_.size() > kMaxWriters)
    fail(Code::invalid_request, "command {} has had {} named writers, which is the limit", id(), kMaxWriters);
  const uint64_t received = bytes_by_writer_[request.writer];
  if (request.offset > received)
    fail(Code::invalid_request, "the offset is past the end of the input so far, which is at {}", received);
  co_await channel.send(wire::Done{});
  for (auto frame = co_await channel.next(); frame.type != wire::FrameType::end;
       frame = co_await channel.next()) {
    co_await write_input(frame.payload, request);
    if (request.offset) *request.offset += frame.payload.size();
  }
  if (request.close && info_.tty) {
    // In the middle of a line, the first one only ends that line.
    co_await write_input(mid_line_ ? "\x04\x04" : "\x04", request);
  } else if (request.close) {
    const auto lock = co_await input_mutex_.lock();
    input_.reset();
  }
  co_await channel.end_call(wire::Done{});
}

Task<> Command::write_input(std::string_view bytes, const wire::WriteInput& request) {
  const auto lock = co_await input_mutex_.lock();
  uint64_t& received = bytes_by_writer_[request.writer];
  if (request.offset) bytes.remove_prefix(std::min(bytes.size(), received - *request.offset));
  received += bytes.size();
  if (!request.writer.empty()) bytes_by_writer_[""] += bytes.size();
  if (!bytes.empty()) mid_line_ = !bytes.ends_with('\n') && !bytes.ends_with('\r');
  bool written = false;
  if (input_)
    co_await try_with_peer("write a command's input",
                           store_result(race(input_->write(bytes), ended_.wait()), written));
  if (!written) fail(Code::wrong_state, "command {} no longer reads its standard input", id());
}

void Command::signal(int number, bool descendants) {
  // Root can leave its cgroup, so a kill goes both ways. Other signals must arrive only once.
  if (!has_ended() && (!descendants || number == SIGKILL)) ::kill(-pid(), number);
  if (descendants) cgroup_->signal_all(number);
}

void Command::resize(TerminalSize size) {
  const winsize window{.ws_row = size.rows, .ws_col = size.cols};
  if (!input_ || ::ioctl(input_->fd(), TIOCSWINSZ, &window) != 0) {
    fail(Code::wrong_state, "command {} has no terminal", id());
  }
}

wire::CommandInfo Command::info() const {
  wire::CommandInfo info = info_;
  info.output_bytes = log_.end();
  return info;
}

}  // namespace airlock::guest
