// Descriptors on the event loop, and byte streams over them.
#pragma once

#include <deque>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

#include "base/async/task.h"
#include "base/os/fd.h"

namespace airlock {

// Owns a descriptor, makes it non-blocking, and waits for it. It joins the loop at its first wait.
class Pollable {
 public:
  explicit Pollable(Fd fd);
  Pollable(Pollable&&) noexcept;
  Pollable& operator=(Pollable&&) noexcept;
  ~Pollable();

  int fd() const { return fd_.get(); }
  Task<> readable();
  Task<> writable();
  // Saves a system call for a caller that tries again if there is nothing to read.
  Task<> probably_readable();
  // Call before each read or write: a peer that is always ready must not starve the rest of the loop.
  bool should_yield() { return ++operations_ % 32 == 0; }

 private:
  struct Registration;
  enum class Until : uint8_t { writable, readable, probably_readable };
  Task<> wait(Until until);

  std::unique_ptr<Registration> registration_;
  Fd fd_;
  unsigned operations_ = 0;
};

// One read and one write may be pending at a time. A lost peer is an Error with the code `unreachable`.
class Stream {
 public:
  virtual ~Stream() = default;
  // Returns 0 at the end of the stream.
  virtual Task<size_t> read_some(std::span<char> buffer) = 0;
  virtual Task<> write(std::string_view bytes) = 0;
  // Tells the peer that no more will be written. Reading goes on.
  virtual Task<> finish() = 0;
};

// Reads no further than that. Throws `unreachable` if the stream ends first.
Task<std::string> read_exactly(Stream& stream, size_t count);

// A socket, pipe or terminal. Writing needs SIGPIPE to be ignored.
class FdStream final : public Stream {
 public:
  explicit FdStream(Fd fd) : io_(std::move(fd)) {}

  Task<size_t> read_some(std::span<char> buffer) override;
  Task<> write(std::string_view bytes) override;
  Task<> finish() override;

  Pollable& io() { return io_; }
  int fd() const { return io_.fd(); }

 private:
  Pollable io_;
};

// Ends when the other end of a socket has closed it. Reads nothing.
Task<> wait_for_hangup(Pollable& socket);

// Closing a socket that has unread input resets it, which can destroy a reply that is still on its way. This
// half-closes instead, and discards input for a short while.
Task<> close_gently(FdStream& socket);

// Bytes that were read but not yet consumed. It grows only as far as a read needs.
class ReadBuffer {
 public:
  std::string_view data() const { return {storage_.get() + begin_, end_ - begin_}; }
  void consume(size_t count) { begin_ += count; }
  // Room to read into, to be followed by commit(). Invalidates data().
  std::span<char> prepare(size_t count);
  void commit(size_t count) { end_ += count; }

 private:
  std::unique_ptr<char[]> storage_;
  size_t capacity_ = 0;
  size_t begin_ = 0;
  size_t end_ = 0;
};

// Blocks the signals in this thread and its later ones, and returns a descriptor that delivers them.
Fd open_signals(std::initializer_list<int> signals);
Task<int> next_signal(FdStream& signals);
void ignore_sigpipe();

}  // namespace airlock
