// The owner of a file descriptor, and blocking I/O on one.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <fcntl.h>
#include <sys/types.h>

namespace airlock {

using Path = std::filesystem::path;

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept;
  ~Fd() { reset(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset();

 private:
  int fd_ = -1;
};

// Every descriptor made here is close-on-exec.
Fd open_file(const Path& path, int flags, mode_t mode = 0600);
Fd duplicate(int fd);

struct Pipe {
  Fd read;
  Fd write;
};
Pipe make_pipe();

void set_nonblocking(int fd, bool nonblocking);

// A path that names whatever `fd` refers to.
Path path_of(int fd);

// Returns 0 at the end of input.
size_t read_some(int fd, std::span<char> buffer);
// Throws too_large if there is more than `limit`.
std::string read_all(int fd, size_t limit);
// Passes on all the rest, piece by piece.
void read_to(int fd, const std::function<void(std::string_view)>& sink);
// Throws `unreachable` if the file ends first.
void read_exactly_at(int fd, std::span<char> buffer, uint64_t offset);
void write_all(int fd, std::string_view bytes);
void write_all_at(int fd, std::string_view bytes, off_t offset);

}  // namespace airlock
