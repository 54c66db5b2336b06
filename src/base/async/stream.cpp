#include "base/async/stream.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <vector>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

namespace airlock {
namespace {

[[noreturn]] void connection_lost() {
  const int error = errno;
  throw Error(Code::unreachable, "the connection was lost: " + std::generic_category().message(error), error);
}

Task<> discard_input(FdStream& socket) {
  std::vector<char> buffer(16384);
  while (co_await socket.read_some(buffer) > 0) {
  }
}

}  // namespace

// Borrows the descriptor: Pollable's Fd is the one that closes it.
struct Pollable::Registration {
  Registration(const Executor& executor, int fd) : descriptor(executor, fd) {}
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration() { descriptor.release(); }
  boost::asio::posix::stream_descriptor descriptor;
};

Pollable::Pollable(Fd fd) : fd_(std::move(fd)) { set_nonblocking(fd_.get(), true); }
Pollable::Pollable(Pollable&&) noexcept = default;
Pollable& Pollable::operator=(Pollable&&) noexcept = default;
Pollable::~Pollable() { registration_.reset(); }

Task<> Pollable::readable() { return wait(Until::readable); }
Task<> Pollable::writable() { return wait(Until::writable); }
Task<> Pollable::probably_readable() { return wait(Until::probably_readable); }

Task<> Pollable::wait(Until until) {
  const bool for_writing = until == Until::writable;
  using Descriptor = boost::asio::posix::descriptor_base;
  if (!registration_) registration_ = std::make_unique<Registration>(co_await this_executor, fd());
  // Asio recycles its per-descriptor state, so an event queued for a closed descriptor can wake this one.
  pollfd state{.fd = fd(), .events = static_cast<short>(for_writing ? POLLOUT : POLLIN)};
  do {
    co_await registration_->descriptor.async_wait(
        for_writing ? Descriptor::wait_write : Descriptor::wait_read, boost::asio::use_awaitable);
  } while (until != Until::probably_readable && ::poll(&state, 1, 0) == 0);
}

Task<size_t> FdStream::read_some(std::span<char> buffer) {
  if (io_.should_yield()) co_await yield();
  for (;;) {
    const ssize_t count = ::read(fd(), buffer.data(), buffer.size());
    if (count >= 0) co_return count;
    if (errno != EAGAIN && errno != EINTR) connection_lost();
    co_await io_.probably_readable();
  }
}

Task<> FdStream::write(std::string_view bytes) {
  if (io_.should_yield()) co_await yield();
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd(), bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) connection_lost();
    if (count < 0) {
      co_await io_.writable();
    } else {
      bytes.remove_prefix(count);
    }
  }
}

Task<> FdStream::finish() {
  ::shutdown(fd(), SHUT_WR);
  co_return;
}

Task<> wait_for_hangup(Pollable& socket) {
  for (;;) {
    pollfd state{.fd = socket.fd(), .events = POLLIN | POLLRDHUP};
    ::poll(&state, 1, 0);
    if ((state.revents & ~POLLIN) != 0) co_return;
    // Unread input keeps the socket readable, so then it has to be polled.
    co_await (state.revents == POLLIN ? sleep_for(200ms) : socket.readable());
  }
}

Task<> close_gently(FdStream& socket) {
  co_await socket.finish();
  co_await try_with_peer("close a connection", discard_result(finishes_within(2s, discard_input(socket))));
}

std::span<char> ReadBuffer::prepare(size_t count) {
  const size_t size = end_ - begin_;
  if (size == 0) begin_ = end_ = 0;
  if (capacity_ - end_ < count) {
    if (capacity_ < size + count) {
      capacity_ = std::max(size + count, 2 * size);
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      std::ranges::copy(data(), larger.get());
      storage_ = std::move(larger);
    } else {
      std::memmove(storage_.get(), storage_.get() + begin_, size);
    }
    begin_ = 0;
    end_ = size;
  }
  return {storage_.get() + end_, count};
}

Fd open_signals(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return Fd(check(::signalfd(-1, &set, SFD_CLOEXEC), "listen for signals"));
}

Task<int> next_signal(FdStream& signals) {
  signalfd_siginfo info{};
  co_await signals.read_some({reinterpret_cast<char*>(&info), sizeof info});
  co_return static_cast<int>(info.ssi_signo);
}

void ignore_sigpipe() { std::signal(SIGPIPE, SIG_IGN); }

Task<std::string> read_exactly(Stream& stream, size_t count) {
  std::string bytes(count, '\0');
  for (std::span<char> rest = bytes; !rest.empty();) {
    const size_t got = co_await stream.read_some(rest);
    if (got == 0) fail(Code::unreachable, "the connection was closed early");
    rest = rest.subspan(got);
  }
  co_return bytes;
}

}  // namespace airlock
