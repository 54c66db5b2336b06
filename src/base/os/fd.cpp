#include "base/os/fd.h"

#include <array>

#include <poll.h>
#include <unistd.h>

#include "base/error.h"

namespace airlock {
namespace {

// An inherited descriptor can be non-blocking without our having asked for that.
bool should_retry(int fd, short event) {
  if (errno != EAGAIN) return errno == EINTR;
  pollfd waiting{.fd = fd, .events = event};
  return ::poll(&waiting, 1, -1) >= 0 || errno == EINTR;
}

}  // namespace

Fd& Fd::operator=(Fd&& other) noexcept {
  const int incoming = other.release();
  reset();
  fd_ = incoming;
  return *this;
}

void Fd::reset() {
  if (fd_ >= 0) ::close(release());
}

Fd open_file(const Path& path, int flags, mode_t mode) {
  return Fd(check(::open(path.c_str(), flags | O_CLOEXEC, mode), "open {}", path.native()));
}

Fd duplicate(int fd) { return Fd(check(::fcntl(fd, F_DUPFD_CLOEXEC, 3), "duplicate a descriptor")); }

Pipe make_pipe() {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(int fd, bool nonblocking) {
  const int flags = check(::fcntl(fd, F_GETFL), "read a descriptor's flags");
  const int wanted = nonblocking ? flags | O_NONBLOCK : flags & ~O_NONBLOCK;
  if (wanted != flags) check(::fcntl(fd, F_SETFL, wanted), "set a descriptor's flags");
}

Path path_of(int fd) { return fmt::format("/proc/self/fd/{}", fd); }

size_t read_some(int fd, std::span<char> buffer) {
  for (;;) {
    const ssize_t count = ::read(fd, buffer.data(), buffer.size());
    if (count >= 0 || !should_retry(fd, POLLIN)) return check(count, "read");
  }
}

std::string read_all(int fd, size_t limit) {
  std::string bytes;
  std::array<char, 16384> buffer;
  while (const size_t count = read_some(fd, buffer)) {
    if (count > limit - bytes.size()) fail(Code::too_large, "the input is longer than {} bytes", limit);
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

void read_to(int fd, const std::function<void(std::string_view)>& sink) {
  std::string buffer(size_t{128} << 10, '\0');
  while (const size_t count = read_some(fd, buffer)) sink({buffer.data(), count});
}

void read_exactly_at(int fd, std::span<char> buffer, uint64_t offset) {
  while (!buffer.empty()) {
    const ssize_t count =
        check(::pread(fd, buffer.data(), buffer.size(), static_cast<off_t>(offset)), "read");
    if (count == 0) fail(Code::unreachable, "a file has ended before its byte {}", offset);
    buffer = buffer.subspan(count);
    offset += count;
  }
}

void write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0 || !should_retry(fd, POLLOUT)) bytes.remove_prefix(check(count, "write"));
  }
}

void write_all_at(int fd, std::string_view bytes, off_t offset) {
  while (!bytes.empty()) {
    const ssize_t count = check(::pwrite(fd, bytes.data(), bytes.size(), offset), "write");
    bytes.remove_prefix(count);
    offset += count;
  }
}

}  // namespace airlock
