#include "jail/jail.h"

#include <sstream>

#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/os/files.h"
#include "base/os/sockets.h"
#include "jail/write_gate.h"

namespace airlock::jail {
namespace {

// Above what systemd and useradd hand out, and below 2^31, where some programs go wrong.
constexpr uid_t kFirstSpareUid = 0x70000000;
constexpr uid_t kSpareUidCount = 2 * 4194304;  // Twice the largest PID.

struct Binding {
  std::string option;
  Path source;
  Path target;
};

std::vector<Binding> bindings_for(const Spec& spec, const Path& program_target) {
  std::vector<Binding> bindings{{"--ro-bind", spec.program, program_target}};
  for (const auto& mount : spec.mounts)
    bindings.push_back({mount.writable ? "--bind" : "--ro-bind", mount.source, mount.target});
  for (const auto& device : spec.devices) bindings.push_back({"--dev-bind", device, device});
  return bindings;
}

// A spare uid can reach nothing in our private folders. So, in a mount namespace of its own, the child first
// puts what bubblewrap will need where that uid can find it. Any folder that every host has would do.
Path staging_folder() { return "/run"; }
Path staged(size_t index) { return staging_folder() / std::to_string(index); }

void stage(const std::vector<Binding>& bindings, uid_t uid) {
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep mounts private");
  // Opened first, since the staging folder may hide them.
  std::vector<Fd> sources;
  sources.reserve(bindings.size());
  for (const auto& binding : bindings) sources.push_back(open_file(binding.source, O_PATH));
  check(::mount("tmpfs", staging_folder().c_str(), "tmpfs", MS_NOSUID, "mode=755,size=64k"),
        "mount a staging folder");

  for (size_t i = 0; i < bindings.size(); ++i) {
    const Path place = staged(i);
    struct stat status{};
    check(::fstat(sources[i].get(), &status), "examine {}", bindings[i].source.native());
    if (S_ISCHR(status.st_mode)) {
      // The host's own node is often for root or a group alone.
      check(::mknod(place.c_str(), S_IFCHR | 0600, status.st_rdev), "make a node for {}",
            bindings[i].source.native());
    } else {
      check(S_ISDIR(status.st_mode) ? ::mkdir(place.c_str(), 0700) : ::mknod(place.c_str(), S_IFREG, 0),
            "make a mount point");
      check(::mount(path_of(sources[i].get()).c_str(), place.c_str(), nullptr, MS_BIND, nullptr), "bind {}",
            bindings[i].source.native());
    }
    if (bindings[i].option != "--ro-bind")
      check(::chown(place.c_str(), uid, uid), "hand over {}", bindings[i].source.native());
  }
}

// With the restrictions that bubblewrap gives its own.
Fd detached_mount_of(const Mount& mount) {
  Fd tree(check(::open_tree(AT_FDCWD, mount.source.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "bind {}",
                mount.source.native()));
  mount_attr attributes{
      .attr_set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | (mount.writable ? 0U : MOUNT_ATTR_RDONLY),
      .propagation = MS_PRIVATE};
  check(::mount_setattr(tree.get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes), "restrict {}",
        mount.source.native());
  return tree;
}

void become_uid(uid_t uid) {
  check(::setgroups(0, nullptr), "drop groups");
  check(::setresgid(uid, uid, uid), "change group");
  check(::setresuid(uid, uid, uid), "change user");
}

std::vector<std::string> bubblewrap_command(const Spec& spec, const std::vector<Binding>& bindings) {
  const auto bubblewrap = find_program("bwrap");
  if (!bubblewrap) fail(Code::internal, "bwrap is not installed; install the package bubblewrap");
  std::vector<std::string> argv{*bubblewrap};
  const auto add = [&](std::initializer_list<std::string> words) { argv.insert(argv.end(), words); };
  add({"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup",
       "--as-pid-1"});
  // Not --new-session, which would take it out of its watchdog's group. A shim's session has no terminal.
  add({"--uid", "65534", "--gid", "65534", "--hostname", "jail", "--cap-drop", "ALL", "--die-with-parent"});
  add({"--seccomp", std::to_string(spec.fds.size()), "--info-fd", std::to_string(spec.fds.size() + 1)});
  for (const std::string folder : {"/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache"}) {
    if (fs::is_symlink(folder)) {
      add({"--symlink", fs::read_symlink(folder), folder});
    } else if (fs::exists(folder)) {
      add({"--ro-bind", folder, folder});
    }
  }
  for (const std::string device : {"/dev/null", "/dev/zero", "/dev/urandom"})
    add({"--dev-bind", device, device});
  for (size_t i = 0; i < bindings.size(); ++i) {
    add({bindings[i].option, spec.uid ? staged(i) : bindings[i].source, bindings[i].target});
  }
  for (const Path& target : spec.late_targets) add({"--ro-bind", "/dev/null", target});
  if (!spec.late_targets.empty()) add({"--block-fd", std::to_string(spec.fds.size() + 2)});
#ifdef AIRLOCK_SANITIZER_REPORTS
  // AddressSanitizer reads the bounds of the stack there.
  if (spec.program.filename() == "airlock-gateway") add({"--proc", "/proc"});
#endif
  add({"--remount-ro", "/", "--chdir", "/", "--", bindings.front().target});
  argv.insert(argv.end(), spec.arguments.begin(), spec.arguments.end());
  return argv;
}

}  // namespace

std::optional<SpareUids> spare_uids() {
  if (::geteuid() != 0) return std::nullopt;
  // Root in a container may have few uids to give.
  const std::string map = read_file("/proc/self/uid_map");
  uint64_t first = 0;
  uint64_t outside = 0;
  uint64_t count = 0;
  std::istringstream(map) >> first >> outside >> count;
  if (first > kFirstSpareUid || first + count < kFirstSpareUid + kSpareUidCount) return std::nullopt;
  const uid_t own = kFirstSpareUid + (2 * static_cast<uid_t>(::getpid()));
  return SpareUids{own, own + 1};
}

Jail::Jail(const Spec& spec, const NetworkNamespace& network)
    : cgroup_(spec.name, spec.limits, spec.cgroup_ledger),
      program_name_(spec.program.filename()),
      uid_(spec.uid) {
  const auto bindings = bindings_for(spec, "/usr/bin" / spec.program.filename());
  const Fd filter = make_jail_filter(spec.seccomp_options);
  Pipe info = make_pipe();
  SpawnOptions options{.argv = bubblewrap_command(spec, bindings), .env = spec.env, .fds = spec.fds};
  options.fds.insert(options.fds.end(), {filter.get(), info.write.get()});
  Pipe hold;
  if (!spec.late_targets.empty()) {
    last_late_target_ = spec.late_targets.back();
    hold = make_pipe();
    hold_ = std::move(hold.write);
    options.fds.push_back(hold.read.get());
  }
  options.cgroup = cgroup_.birthplace();
  // Only its owner ends a jail, so that the owner can first have a guest write out its disk.
  options.blocks_shutdown_signals = true;
  const auto listener_pair = make_socket_pair();
  options.prepare = [&] {
    watchdog_.join_group();
    cgroup_.join();
    lower_resource_limit(RLIMIT_FSIZE, spec.limits.file_bytes);
    lower_resource_limit(RLIMIT_NOFILE, spec.limits.descriptors);
    network.enter();
    if (const Fd listener = spec.gates_writes ? listen_for_writes(spec.gates_remaps) : Fd())
      send_descriptor(listener_pair.second.get(), listener.get());
    if (!spec.uid) return;
    stage(bindings, *spec.uid);
    become_uid(*spec.uid);
  };
  bubblewrap_.emplace(Process::spawn(options));
  write_listener_ = receive_descriptor(listener_pair.first.get());
  info.write.reset();

  const std::string description = read_while_letting_through(info.read.get(), write_listener_.get());
  if (description.empty())
    fail(Code::internal, "bubblewrap {} before it made the jail", bubblewrap_->wait().describe());
  pid_ = parse_json(description).at("child-pid").to_number<pid_t>();
  program_.emplace(Process::adopt(pid_));
}

// Bubblewrap enters the jail's root as its last step, so a placeholder is visible there only once all is
// built.
Task<> Jail::wait_until_built() {
  const Path target = fmt::format("/proc/{}/root{}", pid_, last_late_target_.native());
  for (struct stat status{}; ::stat(target.c_str(), &status) != 0 || !S_ISCHR(status.st_mode);) {
    if (read_process_file(pid_, "comm").empty())
      fail(Code::internal, "bubblewrap ended before it made the jail");
    co_await sleep_for(2ms);
  }
}

void Jail::release(const std::vector<Mount>& late_mounts, const NetworkNamespace& network) {
  // The network's helper process may mount in the jail, since its user namespace is an ancestor of the
  // jail's.
  network.run_inside([&] {
    if (!uid_) check(::unshare(CLONE_NEWNS), "make a mount namespace");
    std::vector<Fd> trees;
    trees.reserve(late_mounts.size());
    for (const Mount& mount : late_mounts) {
      if (mount.writable && uid_)
        check(::chown(mount.source.c_str(), *uid_, *uid_), "hand over {}", mount.source.native());
      trees.push_back(detached_mount_of(mount));
    }
    check(::setns(program_->pidfd(), CLONE_NEWNS), "enter the jail");
    for (size_t i = 0; i < trees.size(); ++i) {
      const Path& target = late_mounts[i].target;
      check(::move_mount(trees[i].get(), "", AT_FDCWD, target.c_str(), MOVE_MOUNT_F_EMPTY_PATH), "mount {}",
            target.native());
    }
    return std::string();
  });
  hold_.reset();
}

Task<> Jail::wait_until_started() {
  // A process takes the first 15 bytes of its program's name at its exec.
  const std::string expected = program_name_.substr(0, 15) + "\n";
  for (;;) {
    const std::string name = read_process_file(pid_, "comm");
    if (name.empty()) co_return;
    if (name == expected) co_return watchdog_.dismiss();
    co_await sleep_for(5ms);
  }
}

}  // namespace airlock::jail
