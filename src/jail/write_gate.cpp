#include "jail/write_gate.h"

#include <array>
#include <bit>
#include <climits>

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/os/process.h"
#include "base/text.h"

namespace airlock::jail {
namespace {

// Of the buffers that a pwritev() names. 0 if they cannot be read, in which case the call fails too.
uint64_t total_bytes(pid_t thread, uint64_t address, uint64_t count) {
  std::vector<iovec> buffers(std::min<uint64_t>(count, IOV_MAX));
  const iovec ours{buffers.data(), buffers.size() * sizeof(iovec)};
  const iovec theirs{std::bit_cast<void*>(address), ours.iov_len};
  ::process_vm_readv(thread, &ours, 1, &theirs, 1, 0);
  uint64_t total = 0;
  for (const iovec& buffer : buffers) total += std::min<uint64_t>(buffer.iov_len, INT_MAX);
  return total;
}

// With no error, the call goes on as it was made.
void answer(int listener, uint64_t id, int error) {
  seccomp_notif_resp response{
      .id = id, .error = -error, .flags = error == 0 ? uint32_t{SECCOMP_USER_NOTIF_FLAG_CONTINUE} : 0};
  while (::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response) != 0 && errno == EINTR) {
  }
}

}  // namespace

std::optional<uint64_t> WriteGate::Write::offset() const {
  if (given_offset) return given_offset;
  // Its first line is "pos:", a tab, and the position.
  const std::string details = read_process_file(thread, fmt::format("fdinfo/{}", descriptor));
  return parse_integer<uint64_t>(trim(cut(cut(details, '\n').before, ':').after.value_or("")));
}

WriteGate::WriteGate(Fd listener, const std::vector<Fd>& files, std::optional<std::string> never_remap)
    : listener_(std::move(listener)), never_remap_(std::move(never_remap)) {
  for (const Fd& file : files) {
    struct stat status{};
    check(::fstat(file.get(), &status), "examine the guest's disk");
    files_.emplace(status.st_dev, status.st_ino);
    largest_size_ = std::max<uint64_t>(largest_size_, status.st_size);
  }
  // SECCOMP_IOCTL_NOTIF_SET_FLAGS with SYNC_WAKE_UP, which from Linux 6.6 saves each write a move to another
  // CPU.
  ::ioctl(listener_.fd(), SECCOMP_IOW(4, uint64_t), 1);
}

Task<WriteGate::Write> WriteGate::next() {
  for (;;) {
    if (listener_.should_yield()) co_await yield();
    // Receiving would block if no write were waiting.
    pollfd state{.fd = listener_.fd(), .events = POLLIN};
    ::poll(&state, 1, 0);
    if ((state.revents & POLLHUP) != 0) co_await wait_forever();
    if ((state.revents & POLLIN) == 0) {
      co_await listener_.probably_readable();
    } else if (const auto write = receive()) {
      if (is_to_guarded_file(*write)) co_return *write;
      let_through(*write);
    }
  }
}

std::optional<WriteGate::Write> WriteGate::receive() {
  seccomp_notif notice{};
  if (::ioctl(listener_.fd(), SECCOMP_IOCTL_NOTIF_RECV, &notice) != 0) return std::nullopt;
  if (notice.data.nr == SYS_mmap) {
    answer_remap(notice.id, static_cast<pid_t>(notice.pid));
    return std::nullopt;
  }
  const auto& arguments = notice.data.args;
  Write write{.id = notice.id,
              .bytes = arguments[2],
              .given_offset = arguments[3],
              .thread = static_cast<pid_t>(notice.pid),
              .descriptor = static_cast<int>(arguments[0])};
  if (notice.data.nr == SYS_write) {
    write.given_offset.reset();
  } else if (notice.data.nr == SYS_fallocate) {
    write.given_offset = arguments[2];
    write.bytes = arguments[3];
  } else if (notice.data.nr != SYS_pwrite64) {
    write.bytes = total_bytes(write.thread, arguments[1], arguments[2]);
  }
  write.bytes = std::min(write.bytes, largest_size_);
  return write;
}

bool WriteGate::is_to_guarded_file(const Write& write) {
  if (known_descriptors_.contains(write.descriptor)) return true;
  struct stat target{};
  // One that cannot be examined counts as a write to a guarded file.
  if (::stat(fmt::format("/proc/{}/fd/{}", write.thread, write.descriptor).c_str(), &target) != 0)
    return true;
  if (files_.contains({target.st_dev, target.st_ino})) known_descriptors_.insert(write.descriptor);
  return known_descriptors_.contains(write.descriptor);
}

void WriteGate::answer_remap(uint64_t id, pid_t thread) {
  if (!refuses_remaps_) {
    const std::string maps = read_process_file(thread, "maps");
    refuses_remaps_ = maps.empty() || contains(maps, never_remap_.value_or(""));
  }
  answer(listener_.fd(), id, refuses_remaps_ ? EPERM : 0);
}

void WriteGate::let_through(const Write& write) const { answer(listener_.fd(), write.id, 0); }

std::string read_while_letting_through(int pipe, int listener) {
  std::string text;
  for (std::string piece(4096, '\0');;) {
    std::array<pollfd, 2> waits{{{.fd = pipe, .events = POLLIN}, {.fd = listener, .events = POLLIN}}};
    if (::poll(waits.data(), waits.size(), -1) < 0 && errno != EINTR) check(-1, "wait for a jail");
    seccomp_notif notice{};
    if ((waits[1].revents & POLLIN) != 0 && ::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) == 0)
      answer(listener, notice.id, 0);
    if (waits[0].revents == 0) continue;
    const size_t count = read_some(pipe, piece);
    if (count == 0) return text;
    text.append(piece, 0, count);
  }
}

}  // namespace airlock::jail
