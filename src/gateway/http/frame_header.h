// The headers of WebSocket frames and of messages with a length prefix, which may arrive in any number of
// pieces.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace airlock::gateway {

struct WebSocketHeader {
  static constexpr uint8_t kFinal = 0x80, kExtensions = 0x70, kControl = 0x08, kOpcode = 0x0f;

  bool is_control() const { return (first_byte & kControl) != 0; }
  bool is_final() const { return (first_byte & kFinal) != 0; }

  uint8_t first_byte = 0;
  uint64_t length = 0;
  std::string masking_key;  // Four bytes in a client's frame, and none in a server's.
};

enum class MessageFraming : uint8_t {
  grpc,  // Also that of gRPC-Web and Connect.
  aws_event_stream,
};

struct MessageHeader {
  std::string bytes;
  bool compressed = false;
  uint64_t length = 0;  // Of what follows `bytes`.
};

// These move bytes from `input` to `partial`. Once that holds a whole header, they clear it and return the
// header. Throws bad_peer for a frame that is malformed, or that uses an extension such as compression.
std::optional<WebSocketHeader> read_websocket_header(std::string& partial, std::string_view& input);
std::optional<MessageHeader> read_message_header(MessageFraming framing, std::string& partial,
                                                 std::string_view& input);

// A server's frame.
std::string websocket_frame(uint8_t first_byte, std::string_view payload);

}  // namespace airlock::gateway
