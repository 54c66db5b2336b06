// Frames over a socket on the event loop. On a Unix socket they can carry descriptors.
#pragma once

#include <deque>

#include "base/async/stream.h"
#include "wire/frame.h"

namespace airlock::wire {

// One coroutine may receive, and any number may send. A cancelled send never leaves half a frame.
class Channel {
 public:
  // Descriptors are dropped unless the peer is trusted to send them.
  enum class Descriptors : uint8_t { refuse, accept };
  explicit Channel(Fd socket, Descriptors descriptors = Descriptors::refuse)
      : io_(std::move(socket)), descriptors_(descriptors) {}

  // Valid until the next call. Throws a failure frame's error, and `unreachable` if the connection has ended.
  Task<Frame> next();
  template <class Message>
  Task<Message> receive() {
    co_return decode_message<Message>(co_await next());
  }
  Task<Call> receive_call();
  // Whether next() would return without reading more.
  bool has_whole_frame() const;
  // The oldest descriptor that has arrived and not been taken.
  Fd take_descriptor();

  // The payload is copied before these return their tasks.
  Task<> send_frame(FrameType type, std::string_view payload, std::vector<Fd> attached = {});
  template <class Message>
  Task<> send(const Message& message, std::vector<Fd> attached = {}) {
    return send_frame(FrameType::message, encode(message), std::move(attached));
  }

  // For where nothing can be awaited. It goes out, in order, with the next send or flush.
  template <class Message>
  void enqueue(const Message& message) {
    enqueue_frame(FrameType::message, encode(message));
  }
  void enqueue_frame(FrameType type, std::string_view payload);
  // In system calls still to be made, each of up to about 16 KiB if it was enqueued.
  size_t backlog() const { return output_.size(); }
  Task<> flush();

  template <class Request, class Reply = typename Request::Reply>
  Task<Reply> call(const Request& request, std::vector<Fd> attached = {}) {
    co_await send(make_call(request), std::move(attached));
    co_return co_await receive<Reply>();
  }

  // Runs the callee's side of a call. If `handler` throws, the caller is sent the error.
  Task<> answer(Task<> handler);
  // For a callee that has read all of its call: sends what is queued as the call's end, and offers the
  // connection for another call if the caller has asked for that.
  Task<> end_call();
  template <class Message>
  Task<> end_call(const Message& reply) {
    enqueue(reply);
    return end_call();
  }
  // Returns false if no offer was made, or if the caller has hung up instead.
  Task<bool> wait_for_next_call();
  // For a caller: whether all that it has yet to read is the end of its call and such an offer, which it
  // takes.
  bool take_offer();

  Pollable& io() { return io_; }

 private:
  struct Outgoing {
    std::string bytes;
    std::vector<Fd> attached;
    size_t sent = 0;
  };
  // Returns false if the connection has ended first.
  Task<bool> fill(size_t count);
  bool try_send(Outgoing& outgoing);

  Pollable io_;
  Descriptors descriptors_;
  ReadBuffer input_;
  size_t read_bytes_ = 4096;  // It grows once the peer has sent more at a time.
  std::deque<Fd> received_;
  std::deque<Outgoing> output_;
  bool is_asked_to_keep_open_ = false;
  bool has_offered_ = false;
};

std::vector<Fd> attach(Fd descriptor);

}  // namespace airlock::wire
