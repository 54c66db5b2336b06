// The daemon's side of a shim.
#pragma once

#include <memory>

#include "wire/channel.h"
#include "wire/shim.h"

namespace airlock::vm {

// Destroying this kills the shim, and with it the sandbox, unless it has been disowned.
class Shim {
 public:
  explicit Shim(Path folder) : folder_(std::move(folder)) {}
  virtual ~Shim() = default;

  const Path& folder() const { return folder_; }

  Task<> prepare(wire::Prepare request);
  // Both are for one that stands by. What is at `folder` must be an empty folder, or nothing.
  Task<> move_to(Path folder);
  Task<> claim(Path audit_file);

  template <class Request, class Reply = typename Request::Reply>
  Task<Reply> call(const Request& request, std::vector<Fd> attached = {}, Duration timeout = kCallTimeout) {
    wire::Channel channel = connect();
    co_return co_await with_timeout(timeout, "the sandbox's shim",
                                    channel.call(request, std::move(attached)));
  }
  // The same with no time limit, for a call that is answered when something has happened.
  template <class Request, class Reply = typename Request::Reply>
  Task<Reply> watch(Request request) {
    wire::Channel channel = connect();
    co_return co_await channel.call(request);
  }

  // For the calls whose reply brings descriptors.
  template <class Request>
  Task<std::vector<Fd>> fetch(const Request& request, size_t count) {
    wire::Channel channel = connect();
    co_await with_timeout(kCallTimeout, "the sandbox's shim", channel.call(request));
    std::vector<Fd> descriptors;
    while (descriptors.size() < count) descriptors.push_back(channel.take_descriptor());
    co_return descriptors;
  }

  // Connects a socket from MakeSockets to the guest's agent.
  virtual Task<> dial_agent(Fd socket) = 0;

  virtual Task<> exited() = 0;
  // Returns when the shim and all that it started have ended.
  virtual Task<> stop() = 0;
  virtual void disown() = 0;

 private:
  static constexpr Duration kCallTimeout = 60s;
  // For one call. Throws `unreachable` if the shim has ended.
  virtual Fd open_connection() = 0;
  wire::Channel connect() { return wire::Channel(open_connection(), wire::Channel::Descriptors::accept); }

  Path folder_;
  std::unique_ptr<wire::Channel> standby_;
};

}  // namespace airlock::vm
