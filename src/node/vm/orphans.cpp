#include "node/vm/orphans.h"

#include <algorithm>
#include <csignal>

#include "base/os/process.h"
#include "base/text.h"
#include "wire/shim.h"

namespace airlock::vm {
namespace {

std::string_view field_of(std::string_view status, std::string_view name) {
  for (const auto line : split(status, '\n')) {
    if (const auto [key, value] = cut(line, ':'); key == name) return trim(value.value_or(""));
  }
  return {};
}

// Before its exec a jail has bubblewrap's arguments, which include those of its program.
bool is_jail_command(std::string_view command_line) {
  const std::string memory = fmt::format("mem-path={}/memory,", wire::kJailFolder);
  const std::string api_socket = fmt::format("{}/output/api.sock", wire::kJailFolder);
  const auto arguments = split(command_line, '\0');
  const bool is_bubblewrap = arguments.front().ends_with("bwrap");
  return std::ranges::any_of(arguments, [&](std::string_view argument) {
    return argument == api_socket || argument.find(memory) != std::string_view::npos ||
           argument == "/usr/bin/airlock-gateway" || argument == "/usr/bin/airlock-imager" ||
           (is_bubblewrap && argument == "/usr/bin/skopeo" && std::ranges::count(arguments, "jail") > 0);
  });
}

bool is_orphaned_jail(pid_t pid) {
  const std::string status = read_process_file(pid, "status");
  // A jail's program is the first process of a PID namespace, and the child of bubblewrap.
  if (!field_of(status, "NSpid").ends_with("\t1")) return false;
  const std::string command_line = read_process_file(pid, "cmdline");
  if (command_line.empty() || !is_jail_command(command_line)) return false;
  const std::string parent =
      read_process_file(parse_integer<pid_t>(field_of(status, "PPid")).value_or(0), "comm");
  return !parent.empty() && parent != "bwrap\n";
}

}  // namespace

void kill_orphaned_jails() {
  for (const pid_t pid : all_processes()) {
    if (!is_orphaned_jail(pid)) continue;
    try {
      Process jail = Process::adopt(pid);
      const ScopeExit do_not_wait([&] { jail.disown(); });
      // Examined again, so that the handle is not that of a recycled PID.
      if (is_orphaned_jail(pid)) jail.signal(SIGKILL);
    } catch (const Error& error) {
      if (error.system_error() != ESRCH) throw;
    }
  }
}

}  // namespace airlock::vm
