#include "gateway/reply_filter.h"

#include <algorithm>

#define ZLIB_CONST
#include <zlib.h>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "gateway/scrubber.h"

namespace airlock::gateway {
namespace {

using Masks = std::vector<policy::Mask>;

constexpr size_t kPieceBytes = 64 * kKiB;

std::string_view take_up_to(std::string_view& input, uint64_t count) {
  const std::string_view piece = input.substr(0, count);
  input.remove_prefix(piece.size());
  return piece;
}

// Returns whether `header` has come to that size.
bool fill_to(std::string& header, size_t size, std::string_view& input) {
  if (header.size() < size) header += take_up_to(input, size - header.size());
  return header.size() >= size;
}

uint64_t big_endian(std::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

class PlainFilter final : public ReplyFilter {
 public:
  explicit PlainFilter(const Masks& masks) : scrubber_(masks) {}
  std::string take(std::string_view& input) override {
    return scrubber_.feed(take_up_to(input, kPieceBytes), false);
  }
  std::string finish() override { return scrubber_.feed({}, true); }

 private:
  Scrubber scrubber_;
};

class GzipFilter final : public ReplyFilter {
 public:
  explicit GzipFilter(const Masks& masks) : scrubber_(masks) {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) fail(Code::internal, "cannot start zlib");
  }
  GzipFilter(const GzipFilter&) = delete;
  GzipFilter& operator=(const GzipFilter&) = delete;
  ~GzipFilter() override { inflateEnd(&stream_); }

  std::string take(std::string_view& input) override {
    // A byte can stand for about a thousand.
    const std::string_view piece = take_up_to(input, kKiB);
    stream_.next_in = reinterpret_cast<const Bytef*>(std::to_address(piece.begin()));
    stream_.avail_in = piece.size();
    std::string plain;
    do {
      inflate_into(plain);
    } while (stream_.avail_in > 0 || (stream_.avail_out == 0 && !complete_));
    allowance_ += kMaxRatio * piece.size();
    if (plain.size() > allowance_) fail(Code::bad_peer, "the reply expands more than {} times", kMaxRatio);
    allowance_ -= plain.size();
    return scrubber_.feed(plain, false);
  }

  std::string finish() override {
    if (!complete_) fail(Code::bad_peer, "the reply's gzip stream was cut short");
    return scrubber_.feed({}, true);
  }

 private:
  static constexpr uint64_t kMaxRatio = 100;

  void inflate_into(std::string& plain) {
    // One stream may follow another.
    if (complete_) inflateReset(&stream_);
    std::array<char, 16 * kKiB> buffer;
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = buffer.size();
    const int result = inflate(&stream_, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
      fail(Code::bad_peer, "the reply's gzip stream is damaged");
    complete_ = result == Z_STREAM_END;
    plain.append(buffer.data(), buffer.size() - stream_.avail_out);
  }

  Scrubber scrubber_;
  z_stream stream_{};
  bool complete_ = true;
  uint64_t allowance_ = 64 * kMiB;
};

// Each message has a flag and a length before it, and is passed on whole as soon as it has come.
class GrpcFilter final : public ReplyFilter {
 public:
  explicit GrpcFilter(const Masks& masks) : scrubber_(masks, Scrubber::Length::same) {}

  std::string take(std::string_view& input) override {
    std::string output;
    if (left_ == 0) {
      if (!fill_to(header_, 5, input)) return output;
      if (header_[0] != 0)
        fail(Code::bad_peer, "a gRPC message is compressed, so it cannot be checked for secrets");
      left_ = big_endian(std::string_view(header_).substr(1));
      output = std::exchange(header_, {});
    }
    const std::string_view piece = take_up_to(input, std::min<uint64_t>(left_, kPieceBytes));
    left_ -= piece.size();
    return output + scrubber_.feed(piece, left_ == 0);
  }

  std::string finish() override {
    if (left_ > 0 || !header_.empty()) fail(Code::bad_peer, "a gRPC message was cut short");
    return {};
  }

 private:
  Scrubber scrubber_;
  std::string header_;
  uint64_t left_ = 0;
};

// Frames are made anew, since a placeholder has a length of its own and a secret may span two of them.
class WebSocketFilter final : public ReplyFilter {
 public:
  explicit WebSocketFilter(const Masks& masks) : messages_(masks), controls_(masks, Scrubber::Length::same) {}

  std::string take(std::string_view& input) override {
    if (!left_ && !read_header(input)) return {};
    const std::string_view piece =
        take_up_to(input, std::min<uint64_t>(*left_, kPieceBytes - payload_.size()));
    payload_ += piece;
    *left_ -= piece.size();
    if (*left_ > 0 && payload_.size() < kPieceBytes) return {};

    const bool last = left_ == 0U && (first_byte_ & kFinal) != 0;
    if (left_ == 0U) left_.reset();
    const std::string payload = std::exchange(payload_, {});
    if ((first_byte_ & kControl) != 0) return frame(first_byte_, controls_.feed(payload, true));
    // What follows the first frame of a message has no opcode.
    const uint8_t opcode = std::exchange(first_byte_, first_byte_ & kFinal) & kOpcode;
    return frame(opcode | (last ? kFinal : 0), messages_.feed(payload, last));
  }

  std::string finish() override { return {}; }

 private:
  static constexpr uint8_t kFinal = 0x80, kExtensions = 0x70, kControl = 0x08, kOpcode = 0x0f, kMasked = 0x80;
  static constexpr size_t kLongestShort = 125;

  bool read_header(std::string_view& input) {
    if (!fill_to(header_, 2, input)) return false;
    first_byte_ = header_[0];
    const uint8_t length = header_[1];
    if ((first_byte_ & kExtensions) != 0 || (length & kMasked) != 0 ||
        ((first_byte_ & kControl) != 0 && length > kLongestShort))
      fail(Code::bad_peer, "a WebSocket frame is malformed, or cannot be checked for secrets");
    const size_t extra = length <= kLongestShort ? 0 : length == 126 ? 2 : 8;
    if (!fill_to(header_, 2 + extra, input)) return false;
    left_ = extra > 0 ? big_endian(std::string_view(header_).substr(2)) : length;
    header_.clear();
    return true;
  }

  static std::string frame(uint8_t first_byte, const std::string& payload) {
    const size_t size = payload.size();
    const int extra = size <= kLongestShort ? 0 : size <= 0xffff ? 2 : 8;
    std::string bytes{static_cast<char>(first_byte), static_cast<char>(extra == 0   ? size
                                                                       : extra == 2 ? 126
                                                                                    : 127)};
    for (int byte = extra - 1; byte >= 0; --byte) bytes += static_cast<char>(size >> (8 * byte));
    return bytes + payload;
  }

  Scrubber messages_;
  Scrubber controls_;
  std::string header_;
  uint8_t first_byte_ = 0;
  std::optional<uint64_t> left_;  // Of the frame's payload. Empty between frames.
  std::string payload_;
};

}  // namespace

bool is_grpc(const http::Head& head) {
  const std::string type = to_lower(head.headers.get("Content-Type").value_or(""));
  return type == "application/grpc" || type.starts_with("application/grpc+") ||
         type.starts_with("application/grpc;");
}

void ReplyFilter::prepare(http::Head& request) {
  request.headers.set("Accept-Encoding", "identity");
  request.headers.remove("Sec-WebSocket-Extensions");
  if (is_grpc(request)) request.headers.set("grpc-accept-encoding", "identity");
}

std::unique_ptr<ReplyFilter> ReplyFilter::open(http::Head& reply, const Masks& masks) {
  scrub(reply.headers, masks);
  reply.reason = Scrubber(masks).feed(reply.reason, true);
  if (reply.status == 101) return std::make_unique<WebSocketFilter>(masks);
  if (!reply.framing.has_body()) return nullptr;

  const std::string encoding = to_lower(reply.headers.get("Content-Encoding").value_or("identity"));
  const bool gzip = encoding == "gzip" || encoding == "x-gzip";
  if (reply.headers.count("Content-Encoding") > 1 || (!gzip && encoding != "identity" && !encoding.empty()))
    fail(Code::bad_peer, "the reply is encoded as {}, so it cannot be checked for secrets", quote(encoding));
  reply.headers.remove("Content-Encoding");
  reply.framing = {http::Framing::chunked};
  if (gzip) return std::make_unique<GzipFilter>(masks);
  if (is_grpc(reply)) return std::make_unique<GrpcFilter>(masks);
  return std::make_unique<PlainFilter>(masks);
}

}  // namespace airlock::gateway
