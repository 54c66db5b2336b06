// The daemon's side of a shim.
#pragma once

#include <memory>

#include "base/process.h"
#include "wire/channel.h"
#include "wire/shim.h"

namespace airlock::vm {

// Destroying this kills the shim, and with it the sandbox, unless it has been disowned.
class Shim {
 public:
  static Task<std::unique_ptr<Shim>> spawn(Path program, Path folder);
  // Finds the shim that an earlier daemon started, also if it does not answer. Null only if it has ended.
  static Task<std::unique_ptr<Shim>> find(Path folder);
  Shim(Path folder, Process process) : folder_(std::move(folder)), process_(std::move(process)) {}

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

  Task<> exited() { return discard_result(process_.exited()); }
  // Returns when the shim and all that it started have ended.
  Task<> stop();
  void disown() { process_.disown(); }

 private:
  static constexpr Duration kCallTimeout = 60s;
  wire::Channel connect() const;

  Path folder_;
  Process process_;
  std::unique_ptr<wire::Channel> standby_;
};

// Removes the cgroups of a shim that was killed before it could. Blocks.
void remove_leftover_cgroups(const Path& folder);

}  // namespace airlock::vm
