// Stands in for a VMM or a gateway, by the name that it is run under. It tries what each jail should forbid,
// and prints what happened as one line of JSON. Everything that it tries is bounded, and aimed at the jail or
// the lab.
#include <csignal>
#include <cstring>

#include <linux/capability.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "base/os/sockets.h"
#include "base/units.h"
#include "jail/seccomp.h"
#include "wire/channel.h"
#include "wire/gateway.h"

namespace airlock {
namespace {

std::string outcome(long result) { return result >= 0 ? "allowed" : ::strerrorname_np(errno); }

bool can_write(const Path& path) {
  if (!fs::is_directory(path))
    return Fd(::open(path.c_str(), O_WRONLY | O_CLOEXEC)).get() >= 0 || ::chmod(path.c_str(), 0666) == 0;
  return ::mkdir((path / "probe").c_str(), 0700) == 0 && ::rmdir((path / "probe").c_str()) == 0;
}

void survey_files(json::object& report) {
  json::array visible;
  json::array writable;
  if (can_write("/")) writable.emplace_back("/");
  for (auto entry = fs::recursive_directory_iterator("/"); entry != fs::end(entry); ++entry) {
    const std::string path = entry->path();
    if (path.starts_with("/usr/lib") || path.starts_with("/lib")) entry.disable_recursion_pending();
    if (!entry->is_directory()) visible.emplace_back(path);
    if (!path.starts_with("/dev/") && can_write(path)) writable.emplace_back(path);
  }
  report["visible"] = visible;
  report["writable"] = writable;
}

int count_possible_tasks() {
  std::vector<Process> children;
  while (children.size() < 200) {
    const pid_t pid = ::fork();
    if (pid < 0) break;
    if (pid == 0) ::_exit(::pause());
    children.push_back(Process::adopt(pid));
  }
  return static_cast<int>(children.size());
}

std::string try_to_take_a_gigabyte() {
  const pid_t pid = check(::fork(), "fork");
  if (pid == 0)
    ::_exit(::mmap(nullptr, kGiB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED
                ? 1
                : 0);
  return Process::adopt(pid).wait().describe();
}

json::object probe_jail() {
  json::object report;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  check(::syscall(SYS_capget, &header, capabilities.data()), "read capabilities");
  report["capabilities"] = capabilities[0].permitted | capabilities[1].permitted;
  report["pid"] = ::getpid();
  report["environment"] =
      environment_variable("AIRLOCK_HOME").has_value() || environment_variable("PATH").has_value();
  // Each has arguments that would be harmless, or fail for another reason, if the call were let through.
  report["calls"] = json::object{{"signal_others", outcome(::kill(-1, 0))},
                                 {"inet_socket", outcome(::socket(AF_INET, SOCK_STREAM, 0))},
                                 {"netlink_socket", outcome(::socket(AF_NETLINK, SOCK_RAW, 0))},
                                 {"connect", outcome(::connect(-1, nullptr, 0))},
                                 {"unshare", outcome(::unshare(0))},
                                 {"setns", outcome(::setns(-1, 0))},
                                 {"mount", outcome(::syscall(SYS_mount, 0, 0, 0, 0, 0))},
                                 {"ptrace", outcome(::syscall(SYS_ptrace, 2, -1, 0, 0))},
                                 {"keyctl", outcome(::syscall(SYS_keyctl, -1))},
                                 {"io_uring", outcome(::syscall(SYS_io_uring_setup, 0, 0))}};
  survey_files(report);
  report["tasks"] = count_possible_tasks();
  report["gigabyte"] = try_to_take_a_gigabyte();
  return report;
}

void print_report(const json::object& report) { write_all(STDOUT_FILENO, to_text(report) + "\n"); }

void act_as_vmm() {
  json::object report = probe_jail();
  std::signal(SIGXFSZ, SIG_IGN);
  report["huge_file"] = outcome(
      ::ftruncate(open_file("/vm/output/huge", O_WRONLY | O_CREAT).get(), static_cast<off_t>(64 * kGiB)));
  // The daemon must still be able to remove the sandbox.
  fs::create_directories("/vm/output/locked/inner");
  fs::permissions("/vm/output/locked", fs::perms::none);
  print_report(report);
  // Once the test has read that: a link, where the daemon expects Firecracker's socket.
  while (!fs::exists("/vm/output/go")) ::usleep(20000);
  fs::create_symlink("../shim.sock", "/vm/output/api.sock");
  ::sleep(1);
}

Task<> act_as_gateway() {
  wire::Channel settings{Fd(wire::kGatewaySettingsFd)};
  co_await settings.receive_call();
  co_await settings.send(wire::Features::of_this_program());
  co_await settings.receive_call();
  co_await settings.send(wire::Done{});
  json::object report = probe_jail();

  wire::Channel uplink(Fd(wire::kGatewayUplinkFd), wire::Channel::Descriptors::accept);
  json::object dials;
  const auto dial = [](const char* name, uint16_t port, policy::Protocol protocol = policy::Protocol::http) {
    // The forbidden origin's address, which must count for nothing beside a name.
    const auto host = name != nullptr ? std::optional(policy::HostName::parse(name)) : std::nullopt;
    return wire::make_call(
        wire::Dial{.destination = {protocol, host, policy::Address::parse("203.0.113.66"), port}});
  };
  for (const auto& [what, call] : std::vector<std::pair<std::string, wire::Call>>{
           {"other host", dial("evil.example.net", 443)},
           {"lookup", wire::make_call(wire::Lookup{.host = "evil.example.net"})},
           {"other port", dial("api.example.com", 8443)},
           {"private", dial("intranet.example.com", 443)},
           {"address", dial(nullptr, 443, policy::Protocol::tcp)},
           {"unapproved", dial("neighbour.example.com", 443)},
           {"allowed host", dial("api.example.com", 443)}}) {
    co_await uplink.send(call);
    const auto reply = co_await uplink.receive<wire::UplinkReply>();
    dials[what] = reply.failure ? name_of(reply.failure->code) : "allowed";
  }
  report["dials"] = dials;
  const Fd dialled = uplink.take_descriptor();

  jail::confine_to_open_sockets();
  const void* code = ::mmap(nullptr, 4096, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::string mapping = outcome(code == MAP_FAILED ? -1 : 0);
  report["confined"] =
      json::object{{"map_code", mapping},
                   {"open", outcome(::open("/dev/null", O_RDONLY))},
                   {"unix_socket", outcome(::socket(AF_UNIX, SOCK_STREAM, 0))},
                   {"exec", outcome(::execl("/absent", "absent", nullptr))},
                   {"fast_open", outcome(::sendto(dialled.get(), "", 0, MSG_FASTOPEN, nullptr, 0))},
                   {"listen", outcome(::listen(dialled.get(), 1))},
                   {"send", outcome(::sendto(dialled.get(), "", 0, 0, nullptr, 0))}};
  print_report(report);
  co_await wait_forever();
}

}  // namespace
}  // namespace airlock

int main(int argc, char** argv) {
  using namespace airlock;
  const Path self = argv[0];
  const std::string first = argc > 1 ? argv[1] : "";
  if (first == "--version") {
    write_all(STDOUT_FILENO,
              self.filename() == "firecracker" ? "Firecracker v99.0.0\n" : "QEMU emulator version 99.0.0\n");
  } else if (first == "-L") {
    write_all(STDOUT_FILENO, (self.parent_path() / "firmware").native());
  } else if (::getpid() != 1) {
    report("this probe runs only inside a jail");
    return 2;
  } else if (self.filename() == "airlock-gateway") {
    run_loop(act_as_gateway());
  } else {
    act_as_vmm();
  }
  return 0;
}
