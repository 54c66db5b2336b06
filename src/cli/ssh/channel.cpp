#include "cli/ssh/channel.h"

#include <csignal>

#include <fcntl.h>
#include <libssh/server.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "base/os/sockets.h"
#include "cli/session/attach.h"
#include "cli/ui/output.h"

namespace airlock::cli::ssh_server {
namespace {

// How long a tunnel may take to pass on its last bytes, if the server in the guest does not close.
constexpr Duration kTunnelGrace = 10s;

// scp drops a leading "~/", since it counts on the server starting in the home folder.
constexpr const char* kSftpServer = R"(cd 2>/dev/null
for server in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do
  [ ! -x $server/sftp-server ] || exec $server/sftp-server
done
echo "airlock: sftp and scp need the package openssh-sftp-server in the sandbox; airlock cp needs nothing" >&2
exit 127)";

// No exception may pass through libssh.
int status_of(const std::function<void()>& request) {
  try {
    request();
    return SSH_OK;
  } catch (const std::exception& error) {
    print_notice(error.what());
    return SSH_ERROR;
  }
}

Fd nonblocking(Fd fd) {
  set_nonblocking(fd.get(), true);
  return fd;
}

}  // namespace

// Requests that have no callback here are refused: variables, X11 and the forwarding of an ssh-agent.
Channel::Channel(ssh_channel channel, Login login)
    : channel_(channel, ssh_channel_free), login_(std::move(login)) {
  callbacks_.size = sizeof callbacks_;
  callbacks_.userdata = this;
  callbacks_.channel_close_function = [](ssh_session, ssh_channel, void* self) {
    from(self).is_closed_by_client_ = true;
  };
  callbacks_.channel_pty_request_function = [](ssh_session, ssh_channel, const char* type, int columns,
                                               int rows, int, int, void* self) {
    return status_of([&] { from(self).open_terminal(type, columns, rows); });
  };
  callbacks_.channel_pty_window_change_function = [](ssh_session, ssh_channel, int columns, int rows, int,
                                                     int, void* self) {
    return status_of([&] { from(self).resize(columns, rows); });
  };
  callbacks_.channel_shell_request_function = [](ssh_session, ssh_channel, void* self) {
    return status_of([&] { from(self).start(in_users_shell({"-l"})); });
  };
  callbacks_.channel_exec_request_function = [](ssh_session, ssh_channel, const char* command, void* self) {
    return status_of([&] { from(self).start(in_users_shell({"-c", command})); });
  };
  callbacks_.channel_subsystem_request_function = [](ssh_session, ssh_channel, const char* name, void* self) {
    return std::string_view(name) == "sftp" ? status_of([&] { from(self).start({"sh", "-c", kSftpServer}); })
                                            : SSH_ERROR;
  };
  callbacks_.channel_signal_function = [](ssh_session, ssh_channel, const char* name, void* self) {
    if (from(self).child_) status_of([&] { from(self).child_->signal(parse_signal(name)); });
  };
  ssh_set_channel_callbacks(channel, &callbacks_);
}

Channel::Channel(ssh_channel channel, const std::string& sandbox, int port) : Channel(channel, Login()) {
  is_tunnel_ = true;
  auto [ours, theirs] = make_socket_pair();
  child_.emplace(Process::spawn({.argv = {own_executable(), "__tunnel", sandbox, std::to_string(port)},
                                 .fds = {theirs.get(), -1, STDERR_FILENO}}));
  input_ = nonblocking(duplicate(ours.get()));
  output_ = std::move(ours);
}

// As under sshd, closing a terminal hangs it up, and any other command only sees its pipes close.
Channel::~Channel() {
  ssh_remove_channel_callbacks(channel_.get(), &callbacks_);
  if (!child_ || is_done_ || is_tunnel_) return;
  child_->disown();
}

void Channel::open_terminal(std::string type, int columns, int rows) {
  if (child_) fail(Code::wrong_state, "the SSH client asked for a terminal after its command");
  terminal_type_ = std::move(type);
  terminal_ = open_file("/dev/ptmx", O_RDWR | O_NOCTTY);
  check(::unlockpt(terminal_.get()), "unlock a terminal");
  childs_terminal_ =
      Fd(check(::ioctl(terminal_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal"));
  // Only the guest's terminal may echo and edit.
  termios settings{};
  check(::tcgetattr(childs_terminal_.get(), &settings), "read a terminal's settings");
  ::cfmakeraw(&settings);
  check(::tcsetattr(childs_terminal_.get(), TCSANOW, &settings), "set up a terminal");
  resize(columns, rows);
}

void Channel::resize(int columns, int rows) const {
  const winsize size{.ws_row = static_cast<uint16_t>(rows), .ws_col = static_cast<uint16_t>(columns)};
  check(::ioctl(terminal_.get(), TIOCSWINSZ, &size), "resize a terminal");
  if (child_) child_->signal(SIGWINCH);
}

void Channel::start(const Strings& argv) {
  if (child_) fail(Code::wrong_state, "the SSH client asked for a second command on one channel");
  SpawnOptions options{.argv = {own_executable(), "exec", "--interactive"}, .new_session = true};
  if (!login_.user.empty()) options.argv.push_back("--user=" + login_.user);
  Pipe input = make_pipe();
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  options.fds = {input.read.get(), output.write.get(), errors.write.get()};
  if (terminal_) {
    options.argv.insert(options.argv.begin(), {"env", "TERM=" + terminal_type_});
    options.argv.emplace_back("--tty");
    options.fds[0] = options.fds[1] = childs_terminal_.get();
  }
  options.argv.insert(options.argv.end(), {login_.sandbox, "--"});
  options.argv.insert(options.argv.end(), argv.begin(), argv.end());
  child_.emplace(Process::spawn(options));
  childs_terminal_.reset();
  input_ = nonblocking(terminal_ ? duplicate(terminal_.get()) : std::move(input.write));
  output_ = nonblocking(terminal_ ? duplicate(terminal_.get()) : std::move(output.read));
  errors_ = nonblocking(std::move(errors.read));
}

bool Channel::pump_input() {
  // Each read lets the client send another window, however much libssh still holds. To keep that bounded,
  // read all of it, and only once the last read has been passed on.
  if (const int waiting = unwritten_.empty() ? ssh_channel_poll(channel_.get(), 0) : 0; waiting > 0) {
    unwritten_.resize(waiting);
    unwritten_.resize(
        std::max(0, ssh_channel_read_nonblocking(channel_.get(), unwritten_.data(), waiting, 0)));
  }
  if (unwritten_.empty()) {
    if (!input_ || (ssh_channel_is_eof(channel_.get()) == 0 && !is_closed_by_client_)) return false;
    if (is_tunnel_) ::shutdown(input_.get(), SHUT_WR);
    input_.reset();
    return true;
  }
  const ssize_t count = input_ ? ::write(input_.get(), unwritten_.data(), unwritten_.size()) : -1;
  if (count < 0 && input_ && errno == EAGAIN) return false;
  // A command is free not to read its input.
  if (count < 0) input_.reset();
  unwritten_.erase(0, count < 0 ? unwritten_.size() : count);
  return true;
}

bool Channel::pump_output(Fd& source, decltype(&ssh_channel_write) write) {
  if (is_closed_by_client_) source.reset();
  // A write beyond the window would wait, and hold up the other channels.
  std::string bytes(source ? std::min<size_t>(ssh_channel_window_size(channel_.get()), 65536) : 0, '\0');
  if (bytes.empty()) return false;
  const ssize_t count = ::read(source.get(), bytes.data(), bytes.size());
  if (count < 0 && errno == EAGAIN) return false;
  // A terminal ends with EIO.
  if (count <= 0 || write(channel_.get(), bytes.data(), count) != count) source.reset();
  return true;
}

void Channel::finish_if_ended() {
  if (output_ || errors_) return;
  if (!std::exchange(has_sent_eof_, true) && !is_closed_by_client_) ssh_channel_send_eof(channel_.get());
  if (is_closed_by_client_ && terminal_) {
    input_.reset();
    terminal_.reset();
  }
  if (is_tunnel_ && is_closed_by_client_ && !input_ && !abandoned_at_) abandoned_at_ = SteadyClock::now();
  if (abandoned_at_ && elapsed_since(*abandoned_at_) > kTunnelGrace) child_->signal(SIGKILL);
  if (pollfd ended{.fd = child_->pidfd(), .events = POLLIN}; ::poll(&ended, 1, 0) <= 0) return;
  const int status = child_->wait().code;
  if (!is_closed_by_client_ && !is_tunnel_) ssh_channel_request_send_exit_status(channel_.get(), status);
  ssh_channel_close(channel_.get());
  is_done_ = true;
}

bool Channel::pump() {
  if (!child_) return is_done_ = is_closed_by_client_;
  const bool has_moved[] = {pump_input(), pump_output(output_, ssh_channel_write),
                            pump_output(errors_, ssh_channel_write_stderr)};
  finish_if_ended();
  return std::ranges::count(has_moved, true) > 0;
}

void Channel::add_waits(std::vector<pollfd>& waits) const {
  if (!unwritten_.empty()) waits.push_back({.fd = input_.get(), .events = POLLOUT});
  if (has_sent_eof_) waits.push_back({.fd = child_->pidfd(), .events = POLLIN});
  if (ssh_channel_window_size(channel_.get()) == 0) return;
  for (const Fd* source : {&output_, &errors_}) waits.push_back({.fd = source->get(), .events = POLLIN});
}

}  // namespace airlock::cli::ssh_server
