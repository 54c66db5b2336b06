#include "cli/ssh/server.h"

#include <csignal>
#include <list>
#include <thread>

#include <libssh/server.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/sockets.h"
#include "base/text.h"
#include "cli/ssh/channel.h"
#include "cli/ui/output.h"

namespace airlock::cli::ssh_server {
namespace {

using Key = std::unique_ptr<ssh_key_struct, decltype(&ssh_key_free)>;

Key read_key(const Path& file) {
  ssh_key key = nullptr;
  if (ssh_pki_import_privkey_file(file.c_str(), nullptr, nullptr, nullptr, &key) != SSH_OK)
    fail(Code::file_error, "cannot read the SSH host key {}: remove it, and run airlock ssh-config",
         file.native());
  return {key, ssh_key_free};
}

class Connection {
 public:
  Connection(std::string sandbox, const Path& host_key, Fd socket) : login_{std::move(sandbox)} {
    const bool reads_sshd_settings = false;
    ssh_bind_options_set(server_.get(), SSH_BIND_OPTIONS_PROCESS_CONFIG, &reads_sshd_settings);
    ssh_bind_options_set(server_.get(), SSH_BIND_OPTIONS_IMPORT_KEY, read_key(host_key).release());
    if (ssh_bind_accept_fd(server_.get(), session_.get(), socket.release()) != SSH_OK)
      fail(Code::internal, "cannot start the SSH server: {}", ssh_get_error(server_.get()));
    // libssh calls the callbacks of channels only for a session that has some of its own.
    ssh_set_server_callbacks(session_.get(), &callbacks_);
    ssh_set_counters(session_.get(), &traffic_, nullptr);
    ssh_set_message_callback(
        session_.get(),
        [](ssh_session, ssh_message message, void* self) {
          return static_cast<Connection*>(self)->grant(message) ? 0 : 1;
        },
        this);
  }

  void run() {
    if (ssh_handle_key_exchange(session_.get()) != SSH_OK)
      fail(Code::bad_peer, "the SSH handshake failed: {}", ssh_get_error(session_.get()));
    const std::unique_ptr<ssh_event_struct, decltype(&ssh_event_free)> events(ssh_event_new(),
                                                                              ssh_event_free);
    ssh_event_add_session(events.get(), session_.get());
    while (is_open() && ssh_event_dopoll(events.get(), 0) != SSH_ERROR) {
      if (!pump_channels() && is_open()) wait_for_more();
    }
    ssh_event_remove_session(events.get(), session_.get());
  }

 private:
  bool is_open() const {
    return (ssh_get_status(session_.get()) & (SSH_CLOSED | SSH_CLOSED_ERROR)) == 0 &&
           ssh_get_fd(session_.get()) >= 0;
  }

  bool pump_channels() {
    // Any call of libssh may receive something for a channel that has had its turn.
    const uint64_t received = traffic_.in_bytes;
    bool has_moved = false;
    for (Channel& channel : channels_) has_moved |= channel.pump();
    channels_.remove_if([](const Channel& channel) { return channel.is_done(); });
    return has_moved || traffic_.in_bytes != received;
  }

  void wait_for_more() const {
    const bool has_unsent = (ssh_get_poll_flags(session_.get()) & SSH_WRITE_PENDING) != 0;
    std::vector<pollfd> waits{{.fd = ssh_get_fd(session_.get()),
                               .events = static_cast<short>(has_unsent ? POLLIN | POLLOUT : POLLIN)}};
    for (const Channel& channel : channels_) channel.add_waits(waits);
    ::poll(waits.data(), waits.size(), std::ranges::any_of(channels_, &Channel::has_deadline) ? 1000 : -1);
  }

  // libssh refuses what is not granted here, such as a listener for -R.
  bool grant(ssh_message message) noexcept {
    try {
      const int type = ssh_message_type(message);
      if (type == SSH_REQUEST_AUTH) {
        const std::string user = ssh_message_auth_user(message);
        login_.user = user == kDefaultLogin ? "" : user;
        return ssh_message_auth_reply_success(message, 0) == SSH_OK;
      }
      if (type != SSH_REQUEST_CHANNEL_OPEN) return false;
      if (ssh_message_subtype(message) == SSH_CHANNEL_DIRECT_TCPIP) return open_tunnel(message);
      return ssh_message_subtype(message) == SSH_CHANNEL_SESSION && accept(message, login_);
    } catch (const std::exception& error) {
      print_notice(error.what());
      return false;
    }
  }

  bool open_tunnel(ssh_message message) {
    const std::string host = ssh_message_channel_request_open_destination(message);
    if (!is_one_of(host, {"localhost", "127.0.0.1", "::1", "0.0.0.0"}))
      fail(Code::forbidden, "SSH forwards only to the sandbox's own localhost, and not to {}", quote(host));
    return accept(message, login_.sandbox, ssh_message_channel_request_open_destination_port(message));
  }

  template <class... Purpose>
  bool accept(ssh_message message, const Purpose&... purpose) {
    ssh_channel channel = ssh_message_channel_request_open_reply_accept(message);
    if (channel != nullptr) channels_.emplace_back(channel, purpose...);
    return channel != nullptr;
  }

  Login login_;
  ssh_counter_struct traffic_{};
  ssh_server_callbacks_struct callbacks_{.size = sizeof callbacks_};
  std::unique_ptr<ssh_bind_struct, decltype(&ssh_bind_free)> server_{ssh_bind_new(), ssh_bind_free};
  std::unique_ptr<ssh_session_struct, decltype(&ssh_free)> session_{ssh_new(), ssh_free};
  std::list<Channel> channels_;
};

}  // namespace

std::string provide_host_key(const Path& file) {
  const Fd lock = lock_file(file.native() + ".lock");
  if (!fs::exists(file)) {
    ssh_key made = nullptr;
    ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &made);
    const Key owner(made, ssh_key_free);
    const Path draft = file.native() + ".new";
    write_file(draft, "");
    if (ssh_pki_export_privkey_file(made, nullptr, nullptr, nullptr, draft.c_str()) != SSH_OK)
      fail(Code::file_error, "cannot write an SSH host key to {}", draft.native());
    sync_path(draft);
    fs::rename(draft, file);
  }
  char* text = nullptr;
  if (ssh_pki_export_pubkey_base64(read_key(file).get(), &text) != SSH_OK)
    fail(Code::internal, "cannot encode the SSH host key");
  const ScopeExit release([&] { ssh_string_free_char(text); });
  return std::string("ssh-ed25519 ") + text;
}

void serve(const std::string& sandbox, const Path& host_key) {
  // libssh needs a socket, and an SSH client gives its ProxyCommand two pipes.
  auto [ours, theirs] = make_socket_pair();
  set_nonblocking(theirs.get(), false);
  Process inward = Process::spawn({.argv = {"cat"}, .fds = {STDIN_FILENO, theirs.get(), -1}});
  const Process outward = Process::spawn({.argv = {"cat"}, .fds = {theirs.get(), STDOUT_FILENO, -1}});
  const std::jthread end_of_input([&, socket = theirs.get()] {
    inward.wait();
    ::shutdown(socket, SHUT_RDWR);
  });
  const ScopeExit stop_reading([&] { inward.signal(SIGKILL); });
  Connection(sandbox, host_key, std::move(ours)).run();
}

}  // namespace airlock::cli::ssh_server
