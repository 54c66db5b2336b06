#include "wire/frame.h"

namespace airlock::wire {

void Call::unsupported() const {
  fail(Code::invalid_request, "this sandbox is too old for the operation {}; create a new one", quote(op));
}

std::string encode_frame_header(FrameHeader header) {
  if (header.length > kMaxPayloadBytes)
    fail(Code::too_large, "a message is longer than {} bytes", kMaxPayloadBytes);
  std::string bytes(1, static_cast<char>(header.type));
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(header.length >> shift);
  return bytes;
}

std::string encode_frame(FrameType type, std::string_view payload) {
  std::string bytes = encode_frame_header({type, payload.size()});
  bytes += payload;
  return bytes;
}

std::string encode_failure(const Error& error) { return encode(Failure{error.code(), error.what()}); }

FrameHeader decode_frame_header(std::string_view bytes) {
  FrameHeader header{static_cast<FrameType>(bytes.at(0)), 0};
  for (size_t i = 1; i < kFrameHeaderBytes; ++i)
    header.length = header.length << 8 | static_cast<uint8_t>(bytes.at(i));
  if (header.type < FrameType::message || header.type > FrameType::ready ||
      header.length > kMaxPayloadBytes) {
    fail(Code::bad_peer, "got bytes that are not a frame");
  }
  return header;
}

void throw_if_failure(const Frame& frame) {
  if (frame.type != FrameType::failure) return;
  const auto failure = decode_message<Failure>({FrameType::message, frame.payload});
  throw Error(failure.code, printable(failure.message.substr(0, 4096)));
}

}  // namespace airlock::wire
