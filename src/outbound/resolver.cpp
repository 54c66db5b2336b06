#include "outbound/resolver.h"

#include <algorithm>

// Debian 12 lacks the newer calls.
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <sys/epoll.h>

#include "base/async/stream.h"
#include "base/text.h"

namespace airlock::outbound {
namespace {

// One lookup, with a c-ares channel of its own: so it ends with its coroutine, and sees today's resolv.conf.
class Query {
 public:
  explicit Query(const std::vector<std::string>& servers) {
    ares_options options{};
    options.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES;
    options.timeout = 2000;
    options.tries = 2;
    options.sock_state_cb = on_socket;
    options.sock_state_cb_data = this;
    ares_channel channel = nullptr;
    // Older releases search in spite of the flag, unless they are given an empty list of domains.
    verify(ares_init_options(
        &channel, &options,
        ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS | ARES_OPT_SOCK_STATE_CB));
    channel_.reset(channel);
    if (!servers.empty()) verify(ares_set_servers_ports_csv(channel, join(servers, ",").c_str()));
  }

  void ask_for_addresses(const policy::HostName& name) {
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    ares_getaddrinfo(channel_.get(), name.str().c_str(), nullptr, &hints, on_answer, this);
  }

  void ask_for_records(const policy::HostName& name, uint16_t type) {
    ares_query(channel_.get(), name.str().c_str(), ns_c_in, type, on_reply, this);
  }

  // Returns c-ares's status.
  Task<int> finish() {
    while (!status_) {
      co_await race(sockets_.readable(), sleep_for(250ms));
      std::array<epoll_event, 8> events{};
      const int count = ::epoll_wait(sockets_.fd(), events.data(), events.size(), 0);
      for (const auto& event : std::span(events).first(std::max(count, 0))) {
        const int fd = event.data.fd;
        ares_process_fd(channel_.get(), event.events != EPOLLOUT ? fd : -1,
                        (event.events & EPOLLOUT) != 0 ? fd : -1);
      }
      // With no socket, this handles timeouts.
      ares_process_fd(channel_.get(), ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    }
    co_return *status_;
  }

  std::vector<policy::Address> addresses;
  std::string reply;

 private:
  static void verify(int status) {
    if (status != ARES_SUCCESS) fail(Code::internal, "cannot set up the resolver: {}", ares_strerror(status));
  }

  static void on_socket(void* context, ares_socket_t socket, int readable, int writable) {
    const int watcher = static_cast<Query*>(context)->sockets_.fd();
    epoll_event event{.events = (readable != 0 ? EPOLLIN : 0U) | (writable != 0 ? EPOLLOUT : 0U),
                      .data = {.fd = socket}};
    ::epoll_ctl(watcher, EPOLL_CTL_DEL, socket, nullptr);
    if (event.events != 0) ::epoll_ctl(watcher, EPOLL_CTL_ADD, socket, &event);
  }

  static void on_answer(void* context, int status, int, ares_addrinfo* answer) {
    auto& self = *static_cast<Query*>(context);
    self.status_ = status;
    if (answer == nullptr) return;
    for (const auto* node = answer->nodes; node != nullptr; node = node->ai_next) {
      if (const auto address = policy::Address::from_socket_address(node->ai_addr))
        self.addresses.push_back(*address);
    }
    ares_freeaddrinfo(answer);
  }

  static void on_reply(void* context, int status, int, unsigned char* bytes, int size) {
    auto& self = *static_cast<Query*>(context);
    self.status_ = status;
    if (status == ARES_SUCCESS) self.reply.assign(bytes, bytes + size);
  }

  Pollable sockets_{Fd(check(::epoll_create1(EPOLL_CLOEXEC), "make an epoll set"))};
  std::optional<int> status_;
  // Last, since destroying it calls the callbacks.
  std::unique_ptr<std::remove_pointer_t<ares_channel>, decltype(&ares_destroy)> channel_{nullptr,
                                                                                         ares_destroy};
};

}  // namespace

Task<std::vector<policy::Address>> resolve(policy::HostName name, std::vector<std::string> servers) {
  Query query(servers);
  query.ask_for_addresses(name);
  const int status = co_await query.finish();
  if (query.addresses.empty()) {
    fail(Code::unreachable, "the host cannot resolve {}: {}", name.str(),
         ares_strerror(status != 0 ? status : ARES_ENODATA));
  }
  std::ranges::partition(query.addresses, &policy::Address::is_v4);
  co_return query.addresses;
}

Task<std::string> ask_for_records(policy::HostName name, uint16_t type, std::vector<std::string> servers) {
  Query query(servers);
  query.ask_for_records(name, type);
  if (const int status = co_await query.finish();
      status != ARES_SUCCESS && status != ARES_ENODATA && status != ARES_ENOTFOUND)
    fail(Code::unreachable, "the host cannot look up {}: {}", name.str(), ares_strerror(status));
  co_return query.reply;
}

}  // namespace airlock::outbound
