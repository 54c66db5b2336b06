#include "gateway/http/frame_header.h"

#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace airlock::gateway {
namespace {

constexpr uint8_t kMasked = 0x80;
constexpr size_t kLongestShort = 125;

// Returns whether `header` has come to that size.
bool fill_to(std::string& header, size_t size, std::string_view& input) {
  if (header.size() < size) header += take_up_to(input, size - header.size());
  return header.size() >= size;
}

uint64_t from_big_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

std::string to_big_endian(uint64_t number, int size) {
  std::string bytes;
  while (--size >= 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

}  // namespace

std::optional<WebSocketHeader> read_websocket_header(std::string& partial, std::string_view& input) {
  if (!fill_to(partial, 2, input)) return std::nullopt;
  WebSocketHeader header{static_cast<uint8_t>(partial[0]), static_cast<uint8_t>(partial[1] & ~kMasked)};
  if ((header.first_byte & WebSocketHeader::kExtensions) != 0 ||
      (header.is_control() && header.length > kLongestShort))
    fail(Code::bad_peer, "a WebSocket frame is malformed or compressed, so it cannot be checked");
  const size_t extra = header.length <= kLongestShort ? 0 : header.length == 126 ? 2 : 8;
  if (!fill_to(partial, 2 + extra + ((partial[1] & kMasked) != 0 ? 4 : 0), input)) return std::nullopt;
  if (extra > 0) header.length = from_big_endian(std::string_view(partial).substr(2, extra));
  header.masking_key = partial.substr(2 + extra);
  partial.clear();
  return header;
}

std::optional<MessageHeader> read_message_header(MessageFraming framing, std::string& partial,
                                                 std::string_view& input) {
  const bool is_grpc = framing == MessageFraming::grpc;
  if (!fill_to(partial, is_grpc ? 5 : 4, input)) return std::nullopt;
  const std::string bytes = std::exchange(partial, {});
  if (is_grpc) return MessageHeader{bytes, (bytes[0] & 1) != 0, from_big_endian(bytes.substr(1))};
  // AWS counts the length's own bytes too.
  return MessageHeader{bytes, false, std::max<uint64_t>(from_big_endian(bytes), bytes.size()) - bytes.size()};
}

std::string websocket_frame(uint8_t first_byte, std::string_view payload) {
  const size_t size = payload.size();
  const std::string length = size <= kLongestShort ? to_big_endian(size, 1)
                             : size <= 0xffff      ? to_big_endian(126, 1) + to_big_endian(size, 2)
                                                   : to_big_endian(127, 1) + to_big_endian(size, 8);
  return (static_cast<char>(first_byte) + length).append(payload);
}

}  // namespace airlock::gateway
