#include "vm/shim.h"

#include <csignal>

#include <unistd.h>

#include "base/cgroup_files.h"
#include "base/files.h"
#include "base/sockets.h"

namespace airlock::vm {

namespace {

// Leaves `process` empty if nothing listens in the folder.
Task<> ask_for_process(const Path& folder, std::optional<Process>& process) {
  auto socket = connect_unix(folder / wire::kShimSocketFile);
  if (!socket) co_return;
  wire::Channel channel(std::move(*socket), wire::Channel::Descriptors::accept);
  co_await channel.call(wire::Identify{});
  process.emplace(channel.take_descriptor());
}

// A shim leads its session, and its standard output is the log in its folder.
void search_for_process(const Path& folder, std::optional<Process>& process) {
  for (const pid_t pid : all_processes()) {
    std::error_code gone;
    if (::getsid(pid) == pid && read_process_file(pid, "comm") == "airlock-shim\n" &&
        fs::equivalent(fmt::format("/proc/{}/fd/1", pid), folder / wire::kShimLogFile, gone)) {
      process.emplace(Process::adopt(pid));
      return;
    }
  }
}

}  // namespace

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
  std::optional<Process> process;
  // No failure shows that the shim has ended: it may only be stalled.
  if (co_await attempt(with_timeout(1s, "the sandbox's shim", ask_for_process(folder, process))))
    co_await offload([&] { search_for_process(folder, process); });
  if (process) co_return std::make_unique<Shim>(std::move(folder), std::move(*process));
  co_await offload([&] { remove_leftover_cgroups(folder); });
  co_return nullptr;
}

wire::Channel Shim::connect() const {
  auto socket = connect_unix(folder_ / wire::kShimSocketFile);
  if (!socket) fail(Code::unreachable, "the sandbox has ended");
  return wire::Channel(std::move(*socket), wire::Channel::Descriptors::accept);
}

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

Task<> Shim::stop() {
  process_.signal(SIGINT);
  process_.signal(SIGCONT);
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
