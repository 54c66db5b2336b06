#include "vm/shim.h"

#include <csignal>

#include "base/cgroup_files.h"
#include "base/files.h"
#include "base/sockets.h"

namespace airlock::vm {

Task<std::unique_ptr<Shim>> Shim::spawn(Path program, Path folder) {
  Process process = co_await offload([&] {
    // Made here, so that we can connect without waiting for the shim to start.
    const Fd listener = listen_unix(folder / wire::kShimSocketFile);
    const Fd log = open_file(folder / wire::kShimLogFile, O_WRONLY | O_CREAT | O_APPEND);
    return Process::spawn(
        {.argv = {program, folder},
         .env = std::vector<std::string>{"PATH=" + environment_variable("PATH").value_or("")},
         .fds = {-1, log.get(), log.get(), listener.get()},
         .new_session = true});
  });
  co_return std::make_unique<Shim>(std::move(folder), std::move(process));
}

Task<std::unique_ptr<Shim>> Shim::find(Path folder) {
  auto socket = connect_unix(folder / wire::kShimSocketFile);
  if (!socket) {
    co_await offload([&] { remove_leftover_cgroups(folder); });
    co_return nullptr;
  }
  wire::Channel channel(std::move(*socket), wire::Channel::Descriptors::accept);
  const auto error = co_await attempt(
      discard_result(with_timeout(kPatience, "the sandbox's shim", channel.call(wire::Identify{}))));
  if (error && error->code() == Code::unreachable) co_return nullptr;
  if (error) throw Error(*error);
  co_return std::make_unique<Shim>(std::move(folder), Process(channel.take_descriptor()));
}

wire::Channel Shim::connect() const {
  auto socket = connect_unix(folder_ / wire::kShimSocketFile);
  if (!socket) fail(Code::unreachable, "the sandbox has ended");
  return wire::Channel(std::move(*socket), wire::Channel::Descriptors::accept);
}

Task<> Shim::prepare(wire::Prepare request) {
  std::unique_ptr<wire::Channel> channel(new wire::Channel(connect()));
  co_await with_timeout(kPatience, "the sandbox's shim", channel->call(request));
  if (request.standby) standby_ = std::move(channel);
}

Task<> Shim::move_to(Path folder) {
  co_await offload([&] { fs::rename(folder_, folder); });
  folder_ = std::move(folder);
}

Task<> Shim::claim(Path audit_file) {
  const auto channel = std::move(standby_);
  co_await with_timeout(kPatience, "the sandbox's shim", channel->call(wire::Claim{folder_, audit_file}));
}

Task<> Shim::stop() {
  process_.signal(SIGTERM);
  if (!co_await race(exited(), sleep_for(10s))) {
    process_.signal(SIGKILL);
    co_await exited();
  }
  co_await offload([&] { remove_leftover_cgroups(folder_); });
}

void remove_leftover_cgroups(const Path& folder) {
  const std::string ledger = read_file_if_present(folder / wire::kCgroupsFile).value_or("");
  for (const auto line : split(ledger, '\n')) remove_cgroup(line);
}

}  // namespace airlock::vm
