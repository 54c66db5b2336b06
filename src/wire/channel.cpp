#include "wire/channel.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <sys/socket.h>

namespace airlock::wire {
namespace {

constexpr size_t kMaxDescriptors = 16;
constexpr size_t kBatchBytes = 16384;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

[[noreturn]] void channel_closed() { fail(Code::unreachable, "the connection was closed"); }

// As decode_message<Call>(), which would copy the body.
Call decode_call(const Frame& frame) {
  if (frame.type != FrameType::message) return decode_message<Call>(frame);
  try {
    json::value fields = parse_json(frame.payload);
    json::value* const body = fields.is_object() ? fields.get_object().if_contains("body") : nullptr;
    json::value taken = body != nullptr ? std::move(*body) : nullptr;
    Call call = from_json<Call>(fields, UnknownFields::ignore);
    call.body = std::move(taken);
    return call;
  } catch (const Error& error) {
    fail(Code::bad_peer, "got a bad message: {}", error.what());
  }
}

}  // namespace

Task<bool> Channel::fill(size_t count) {
  while (input_.data().size() < count) {
    if (io_.should_yield()) co_await yield();
    const auto room = input_.prepare(std::max<size_t>(count - input_.data().size(), read_bytes_));
    iovec part{room.data(), room.size()};
    ControlBuffer control;
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    if (descriptors_ == Descriptors::accept) {
      message.msg_control = control.bytes.data();
      message.msg_controllen = control.bytes.size();
    }
    const ssize_t got = ::recvmsg(io_.fd(), &message, MSG_CMSG_CLOEXEC);
    if (got < 0 && errno == EAGAIN) {
      co_await io_.probably_readable();
      continue;
    }
    if (got <= 0) co_return false;
    input_.commit(got);
    if (std::cmp_equal(got, room.size())) read_bytes_ = kBatchBytes;
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      received_.emplace_back(fd);
    }
  }
  co_return true;
}

Task<Frame> Channel::next() {
  // One read can bring thousands of frames.
  if (io_.should_yield()) co_await yield();
  if (input_.data().size() < kFrameHeaderBytes && !co_await fill(kFrameHeaderBytes)) channel_closed();
  const FrameHeader header = decode_frame_header(input_.data());
  const size_t size = kFrameHeaderBytes + header.length;
  if (input_.data().size() < size && !co_await fill(size)) channel_closed();
  const Frame frame{header.type, input_.data().substr(kFrameHeaderBytes, header.length)};
  input_.consume(size);
  throw_if_failure(frame);
  co_return frame;
}

bool Channel::has_whole_frame() const {
  const std::string_view unread = input_.data();
  return unread.size() >= kFrameHeaderBytes &&
         unread.size() - kFrameHeaderBytes >= decode_frame_header(unread).length;
}

Task<Call> Channel::receive_call() {
  Call call = decode_call(co_await next());
  if (call.version != kVersion) {
    fail(Code::bad_peer, "protocol version {} is not supported here; this is version {}", call.version,
         kVersion);
  }
  is_asked_to_keep_open_ = call.keep_open;
  co_return call;
}

Fd Channel::take_descriptor() {
  if (received_.empty())
    fail(Code::insufficient_resources, "a descriptor did not arrive: too many files are open");
  Fd descriptor = std::move(received_.front());
  received_.pop_front();
  return descriptor;
}

Task<> Channel::send_frame(FrameType type, std::string_view payload, std::vector<Fd> attached) {
  if (attached.size() > kMaxDescriptors) fail(Code::internal, "too many descriptors for one frame");
  output_.push_back({encode_frame(type, payload), std::move(attached)});
  return flush();
}

void Channel::enqueue_frame(FrameType type, std::string_view payload) {
  const std::string header = encode_frame_header({type, payload.size()});
  if (output_.empty() || output_.back().bytes.size() > kBatchBytes) output_.emplace_back();
  output_.back().bytes.append(header).append(payload);
}

Task<> Channel::flush() {
  if (io_.should_yield()) co_await yield();
  while (!output_.empty()) {
    if (!try_send(output_.front())) {
      co_await io_.writable();
    } else if (output_.front().sent == output_.front().bytes.size()) {
      output_.pop_front();
    }
  }
}

bool Channel::try_send(Outgoing& outgoing) {
  iovec part{outgoing.bytes.data() + outgoing.sent, outgoing.bytes.size() - outgoing.sent};
  ControlBuffer control;
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  if (!outgoing.attached.empty()) {
    std::vector<int> fds;
    std::ranges::transform(outgoing.attached, std::back_inserter(fds), &Fd::get);
    const size_t size = fds.size() * sizeof(int);
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), fds.data(), size);
  }
  const ssize_t sent = ::sendmsg(io_.fd(), &message, MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) return false;
  if (sent < 0) channel_closed();
  outgoing.sent += sent;
  outgoing.attached.clear();
  return true;
}

Task<> Channel::answer(Task<> handler) {
  if (const auto error = co_await attempt(std::move(handler))) {
    co_await try_with_peer("report a failure to its caller",
                           send_frame(FrameType::failure, encode_failure(*error)));
  }
}

Task<> Channel::end_call() {
  has_offered_ = is_asked_to_keep_open_;
  if (has_offered_) enqueue_frame(FrameType::ready, {});
  return flush();
}

Task<bool> Channel::wait_for_next_call() { co_return std::exchange(has_offered_, false) && co_await fill(1); }

bool Channel::take_offer() {
  const std::string offer = encode_frame(FrameType::ready, {});
  const std::string_view unread = input_.data();
  if (!output_.empty() || (unread != offer && unread != encode_frame(FrameType::end, {}) + offer))
    return false;
  input_.consume(unread.size());
  return true;
}

std::vector<Fd> attach(Fd descriptor) {
  std::vector<Fd> attached;
  attached.push_back(std::move(descriptor));
  return attached;
}

}  // namespace airlock::wire
