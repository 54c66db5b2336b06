#include "node/vm/shim_process.h"

#include <csignal>

#include <unistd.h>

#include "base/os/cgroup_files.h"
#include "base/os/files.h"
#include "base/os/sockets.h"
#include "wire/machine_layout.h"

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

Task<std::unique_ptr<Shim>> ShimProcess::spawn(Path folder) {
  Process process = co_await offload([&] {
    // Made here, so that we can connect without waiting for the shim to start.
    const Fd listener = listen_unix(folder / wire::kShimSocketFile);
    const Fd log = open_file(folder / wire::kShimLogFile, O_WRONLY | O_CREAT | O_APPEND);
    return Process::spawn(
        {.argv = {companion_program("airlock-shim"), folder},
         .env = std::vector<std::string>{"PATH=" + environment_variable("PATH").value_or("")},
         .fds = {-1, log.get(), log.get(), listener.get()},
         .new_session = true});
  });
  co_return std::make_unique<ShimProcess>(std::move(folder), std::move(process));
}

Task<std::unique_ptr<Shim>> ShimProcess::find(Path folder) {
  std::optional<Process> process;
  // No failure shows that the shim has ended: it may only be stalled.
  if (co_await attempt(with_timeout(1s, "the sandbox's shim", ask_for_process(folder, process))))
    co_await offload([&] { search_for_process(folder, process); });
  if (process) co_return std::make_unique<ShimProcess>(std::move(folder), std::move(*process));
  co_await offload([&] { remove_leftover_cgroups(folder); });
  co_return nullptr;
}

Fd ShimProcess::open_connection() {
  auto socket = connect_unix(folder() / wire::kShimSocketFile);
  if (!socket) fail(Code::unreachable, "the sandbox has ended");
  return std::move(*socket);
}

Task<> ShimProcess::dial_agent(Fd socket) {
  co_await connect_to(std::move(socket),
                      SocketAddress::from(wire::kControlLink.guest_address, wire::kAgentPort));
}

Task<> ShimProcess::stop() {
  process_.signal(SIGINT);
  process_.signal(SIGCONT);
  if (!co_await race(exited(), sleep_for(10s))) {
    process_.signal(SIGKILL);
    co_await exited();
  }
  co_await offload([&] { remove_leftover_cgroups(folder()); });
}

Path companion_program(std::string_view name) {
  Path program = own_executable().parent_path() / name;
  if (!fs::exists(program))
    fail(Code::wrong_state, "{} is missing: it is built and installed with airlock", program.native());
  return program;
}

void remove_leftover_cgroups(const Path& folder) {
  const std::string ledger = read_file_if_present(folder / wire::kCgroupsFile).value_or("");
  for (const auto line : split(ledger, '\n')) remove_cgroup(line);
}

}  // namespace airlock::vm
