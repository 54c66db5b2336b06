// The shim's own line to the agent in its guest, for the calls that must work while no daemon runs.
#pragma once

#include "jail/network_namespace.h"
#include "wire/agent.h"
#include "wire/channel.h"

namespace airlock::shim {

class GuestAgent {
 public:
  explicit GuestAgent(const jail::NetworkNamespace& network) : network_(network) {}

  // Unconnected TCP sockets that can reach the guest.
  std::vector<Fd> make_sockets(size_t count) const;

  // The reply is untrusted.
  template <class Request, class Reply = typename Request::Reply>
  Task<Reply> call(Request request, Duration timeout) const {
    wire::Channel channel(co_await connect());
    co_return co_await with_timeout(timeout, "the guest's agent", channel.call(request));
  }

 private:
  Task<Fd> connect() const;

  const jail::NetworkNamespace& network_;
};

}  // namespace airlock::shim
