#include "jail/seccomp.h"

#include <memory>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace airlock::jail {
namespace {

constexpr uint32_t kRefuse = SCMP_ACT_ERRNO(EPERM);

// The kernel reads only the low half of an int argument, so the high half must not take part.
scmp_arg_cmp argument_is(unsigned index, uint32_t value) {
  return {index, SCMP_CMP_MASKED_EQ, 0xffffffff, value};
}
scmp_arg_cmp argument_has(unsigned index, uint32_t flag) { return {index, SCMP_CMP_MASKED_EQ, flag, flag}; }
scmp_arg_cmp argument_lacks(unsigned index, uint32_t flag) { return {index, SCMP_CMP_MASKED_EQ, flag, 0}; }

class Filter {
 public:
  explicit Filter(uint32_t otherwise) : context_(seccomp_init(otherwise), seccomp_release) {
    if (!context_) fail(Code::internal, "cannot start a seccomp filter");
  }

  void add(uint32_t action, const char* call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    const int number = seccomp_syscall_resolve_name(call);
    verify(seccomp_rule_add_array(context_.get(), action, number, conditions.size(), conditions.begin()),
           call);
  }
  void add_all(uint32_t action, std::initializer_list<const char*> calls) {
    for (const char* call : calls) add(action, call);
  }

  void load() { verify(seccomp_load(context_.get()), "loading"); }
  Fd save() {
    Fd file(check(::memfd_create("seccomp", MFD_CLOEXEC), "make a memory file"));
    verify(seccomp_export_bpf(context_.get(), file.get()), "saving");
    ::lseek(file.get(), 0, SEEK_SET);
    return file;
  }

 private:
  static void verify(int result, std::string_view step) {
    if (result < 0) fail_system(-result, fmt::format("set up seccomp ({})", step));
  }

  std::unique_ptr<void, decltype(&seccomp_release)> context_;
};

}  // namespace

Fd make_jail_filter(SeccompOptions seccomp_options) {
  Filter filter(SCMP_ACT_ALLOW);
  filter.add_all(kRefuse,
                 {"unshare", "setns", "mount", "umount2", "pivot_root", "chroot", "open_tree", "move_mount",
                  "fsopen", "fsconfig", "fsmount", "fspick", "mount_setattr", "open_by_handle_at"});
  filter.add_all(
      kRefuse, {"ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "kcmp", "perf_event_open"});
  filter.add_all(kRefuse, {"bpf", "userfaultfd", "keyctl", "add_key", "request_key", "io_uring_setup",
                           "syslog", "init_module", "finit_module", "kexec_load", "modify_ldt", "vmsplice"});
  if (!seccomp_options.may_connect) filter.add(kRefuse, "connect");
  if (seccomp_options.ignores_chown) filter.add_all(SCMP_ACT_ERRNO(0), {"lchown", "fchownat"});
  filter.add(kRefuse, "clone", {argument_has(0, CLONE_NEWUSER)});
  // Its flags are out of a filter's reach. On ENOSYS, libc falls back to clone.
  filter.add(SCMP_ACT_ERRNO(ENOSYS), "clone3");
  filter.add(kRefuse, "socket",
             {{0, SCMP_CMP_NE, seccomp_options.may_connect ? uint64_t{AF_INET} : AF_UNIX, 0}});
  return filter.save();
}

Fd listen_for_writes(bool and_remaps) {
  constexpr uint64_t kSector = 512;
  Filter filter(SCMP_ACT_ALLOW);
  filter.add_all(SCMP_ACT_NOTIFY, {"pwrite64", "pwritev", "pwritev2"});
  // Firecracker seeks and writes. A disk is written in whole sectors, which few other writes are.
  filter.add(SCMP_ACT_NOTIFY, "write", {{2, SCMP_CMP_MASKED_EQ, kSector - 1, 0}});
  filter.add(SCMP_ACT_NOTIFY, "fallocate", {argument_lacks(1, FALLOC_FL_PUNCH_HOLE)});

  const auto add_remaps = [](Filter& to, uint32_t action) {
    to.add(action, "mmap", {argument_has(2, PROT_WRITE), argument_has(3, MAP_FIXED | MAP_ANONYMOUS)});
  };
  if (and_remaps) add_remaps(filter, SCMP_ACT_NOTIFY);

  // Not through libseccomp, which would hide the cause of a failure.
  std::string code = read_all(filter.save().get(), 65536);
  const sock_fprog program{static_cast<uint16_t>(code.size() / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(code.data())};
  Fd listener(static_cast<int>(
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program)));
  if (!listener && errno != EBUSY) check(-1, "listen for a jail's writes");
  if (!listener && and_remaps) {
    Filter refusal(SCMP_ACT_ALLOW);
    add_remaps(refusal, kRefuse);
    refusal.load();
  }
  return listener;
}

void confine_to_open_sockets() {
  Filter filter(kRefuse);
  filter.add_all(SCMP_ACT_ALLOW, {"read", "write", "writev", "recvfrom", "recvmsg", "accept4", "shutdown",
                                  "close", "getsockopt", "getsockname"});
  filter.add_all(SCMP_ACT_ALLOW, {"epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait", "poll", "ppoll",
                                  "eventfd2", "timerfd_create", "timerfd_settime"});
  filter.add_all(SCMP_ACT_ALLOW, {"brk", "munmap", "mremap", "madvise", "futex", "getrandom", "getpid",
                                  "gettid", "clock_gettime", "gettimeofday", "time", "rt_sigprocmask",
                                  "rt_sigreturn", "restart_syscall", "exit", "exit_group"});
  filter.add(SCMP_ACT_ALLOW, "mmap", {argument_lacks(2, PROT_EXEC)});
  filter.add(SCMP_ACT_ALLOW, "mprotect", {argument_lacks(2, PROT_EXEC)});
  // The sockets that the shim dials belong to the host's network, and Fast Open would connect one anew.
  filter.add(SCMP_ACT_ALLOW, "sendto", {argument_lacks(3, MSG_FASTOPEN)});
  filter.add(SCMP_ACT_ALLOW, "sendmsg", {argument_lacks(2, MSG_FASTOPEN)});
  filter.add(SCMP_ACT_ALLOW, "setsockopt", {argument_is(1, IPPROTO_TCP), argument_is(2, TCP_NODELAY)});
  filter.add(SCMP_ACT_ALLOW, "setsockopt", {argument_is(1, SOL_SOCKET), argument_is(2, SO_LINGER)});
  filter.add(SCMP_ACT_ALLOW, "ioctl", {argument_is(1, FIONBIO)});
  for (const int command : {F_GETFL, F_SETFL, F_SETFD})
    filter.add(SCMP_ACT_ALLOW, "fcntl", {argument_is(1, command)});
#ifdef AIRLOCK_SANITIZER_REPORTS
  // The sanitizers need these to check an exception's stack and an object's type.
  filter.add_all(SCMP_ACT_ALLOW, {"sigaltstack", "pipe2"});
#endif
  filter.load();
}

}  // namespace airlock::jail
