#include "node/vm/shim.h"

#include "base/os/files.h"

namespace airlock::vm {

Task<> Shim::prepare(wire::Prepare request) {
  std::unique_ptr<wire::Channel> channel(new wire::Channel(connect()));
  co_await with_timeout(kCallTimeout, "the sandbox's shim", channel->call(request));
  if (request.standby) standby_ = std::move(channel);
}

Task<> Shim::move_to(Path folder) {
  co_await offload([&] { fs::rename(folder_, folder); });
  folder_ = std::move(folder);
}

Task<> Shim::claim(Path audit_file) {
  const auto channel = std::move(standby_);
  co_await with_timeout(kCallTimeout, "the sandbox's shim", channel->call(wire::Claim{folder_, audit_file}));
}

}  // namespace airlock::vm
