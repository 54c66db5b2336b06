// The framing that all our programs speak: a type byte, a four-byte big-endian length, and the payload.
//
// Unless its messages say otherwise, a connection carries one call. Its first frame is a Call; then come the
// callee's replies, or a failure. A callee may then offer the connection for another call, if it was asked
// to.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.h"

namespace airlock::wire {

// A shim outlives its daemon and a snapshot keeps its agent, so both must stay reachable after an upgrade.
// Fields and operations may be added under the same version, since unknown fields are ignored; nothing may
// change meaning.
inline constexpr int kVersion = 1;

inline constexpr size_t kFrameHeaderBytes = 5;
inline constexpr size_t kMaxPayloadBytes = size_t{4} << 20;

enum class FrameType : uint8_t {
  message = 1,     // JSON.
  failure = 2,     // A Failure, which ends the call.
  data = 3,        // A file's bytes, or standard input or output.
  error_data = 4,  // Standard error.
  end = 5,         // No more data. A connection that just closes has failed.
  ready = 6,       // The call is over, and the callee waits for another.
};

struct Frame {
  FrameType type;
  std::string_view payload;
};

struct FrameHeader {
  FrameType type;
  size_t length;
};

struct Call {
  int version = 0;
  std::string op;
  json::value body;
  bool keep_open = false;  // The caller would like a `ready` frame.

  template <class Request>
  bool is() const {
    return op == Request::kOp;
  }
  template <class Request>
  Request as() const {
    return from_json<Request>(body, UnknownFields::ignore);
  }
  [[noreturn]] void unsupported() const;
};
BOOST_DESCRIBE_STRUCT(Call, (), (version, op, body, keep_open))

template <class Request>
Call make_call(const Request& request) {
  return {kVersion, std::string(Request::kOp), to_json(request)};
}

struct Failure {
  Code code = Code::internal;
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Failure, (), (code, message))

struct Done {};
BOOST_DESCRIBE_STRUCT(Done, (), ())

std::string encode_frame_header(FrameHeader header);
std::string encode_frame(FrameType type, std::string_view payload);
std::string encode_failure(const Error& error);
// Throws bad_peer for an unknown type or a payload that is too long.
FrameHeader decode_frame_header(std::string_view bytes);
// Throws what a failure frame holds, with its text made printable.
void throw_if_failure(const Frame& frame);

template <class Message>
Message decode_message(const Frame& frame) {
  if (frame.type != FrameType::message) fail(Code::bad_peer, "expected a message, and got data");
  try {
    return decode<Message>(frame.payload);
  } catch (const Error& error) {
    fail(Code::bad_peer, "got a bad message: {}", error.what());
  }
}

}  // namespace airlock::wire
