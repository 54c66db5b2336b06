#include "gateway/replies/body_filter.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gateway/http/decoder.h"

namespace airlock::gateway {
namespace {

constexpr size_t kPieceBytes = 64 * kKiB;

class PlainFilter final : public BodyFilter {
 public:
  explicit PlainFilter(Screening screening) : screening_(std::move(screening)) {}

  std::string take(std::string_view& input) override { return screen(take_up_to(input, kPieceBytes)); }

  std::string finish() override {
    auto& [scrubber, tokens, end_is_doubtful] = screening_;
    const std::string rest = tokens ? scrubber.feed(tokens->finish()) : "";
    const auto end = end_is_doubtful ? scrubber.finish_unless_cut_inside_secret() : scrubber.finish();
    if (!end)
      fail(Code::bad_peer, "the reply has no length, and may have been cut off in the middle of a secret");
    return rest + *end;
  }

  std::string screen(std::string_view text) {
    auto& [scrubber, tokens, end_is_doubtful] = screening_;
    return tokens ? scrubber.feed(tokens->feed(text)) : scrubber.feed(text);
  }

  bool has_changed_anything() const {
    return screening_.scrubber.has_found_secret() || (screening_.tokens && screening_.tokens->has_replaced());
  }

 private:
  Screening screening_;
};

class DecodingFilter final : public BodyFilter {
 public:
  DecodingFilter(const std::string& coding, Screening screening)
      : decoder_(coding), text_(std::move(screening)) {}

  std::string take(std::string_view& input) override { return text_.screen(decoder_.take(input)); }
  bool has_more() const override { return decoder_.has_more(); }
  std::string finish() override {
    decoder_.finish();
    return text_.finish();
  }
  bool has_changed_anything() const { return text_.has_changed_anything(); }

 private:
  Decoder decoder_;
  PlainFilter text_;
};

// Searches an encoded body both as it is and decoded. A format's own fields, such as gzip's comment, are not
// encoded.
class EncodedSearch {
 public:
  EncodedSearch(const std::string& coding, Screening screening)
      : raw_(screening.scrubber), decoded_(coding, std::move(screening)) {}

  // Returns the bytes that it has taken off `input`.
  std::string_view step(std::string_view& input) {
    const std::string_view offered = input;
    decoded_.take(input);
    const std::string_view taken = offered.substr(0, offered.size() - input.size());
    raw_.feed(taken);
    return taken;
  }
  bool has_more() const { return decoded_.has_more(); }
  void finish() { decoded_.finish(); }
  bool has_found_something() const { return raw_.has_found_secret() || decoded_.has_changed_anything(); }

 private:
  Scrubber raw_;
  DecodingFilter decoded_;
};

class VerifyingFilter final : public BodyFilter {
 public:
  VerifyingFilter(const std::string& coding, Screening screening) : search_(coding, std::move(screening)) {}

  std::string take(std::string_view& input) override {
    held_ += search_.step(input);
    require_clean();
    if (search_.has_more() || held_.size() < kLagBytes + kPieceBytes) return {};
    std::string released = held_.substr(0, held_.size() - kLagBytes);
    held_.erase(0, released.size());
    return released;
  }
  bool has_more() const override { return search_.has_more(); }
  std::string finish() override {
    search_.finish();
    require_clean();
    return std::move(held_);
  }

 private:
  // A guest could make out part of a block that the decoder still waits to complete. zstd's blocks are the
  // largest, at 128 KiB, and a secret may straddle two.
  static constexpr size_t kLagBytes = 260 * kKiB;

  void require_clean() const {
    if (search_.has_found_something())
      fail(Code::bad_peer, "the compressed reply holds a secret, too far from its start to be masked");
  }

  EncodedSearch search_;
  std::string held_;
};

// Each message is passed on whole as soon as it has come.
class MessageFilter final : public BodyFilter {
 public:
  MessageFilter(MessageFraming framing, Scrubber scrubber)
      : framing_(framing), scrubber_(std::move(scrubber)) {}

  std::string take(std::string_view& input) override {
    std::string output;
    if (left_ == 0) {
      const auto header = read_message_header(framing_, partial_header_, input);
      if (!header) return output;
      if (header->compressed)
        fail(Code::bad_peer, "a gRPC message is compressed, so it cannot be checked for secrets");
      left_ = header->length;
      output = scrubber_.feed(header->bytes);
    }
    const std::string_view piece = take_up_to(input, std::min<uint64_t>(left_, kPieceBytes));
    left_ -= piece.size();
    output += scrubber_.feed(piece);
    if (left_ > 0) return output;
    // A guest that can choose a reply's type and its first bytes can make a message end anywhere.
    const auto end = scrubber_.finish_unless_cut_inside_secret();
    if (!end) fail(Code::bad_peer, "a message of the reply ends in the middle of a secret");
    return output + *end;
  }

  std::string finish() override {
    if (left_ > 0 || !partial_header_.empty()) fail(Code::bad_peer, "a message of the reply was cut short");
    return {};
  }

 private:
  MessageFraming framing_;
  Scrubber scrubber_;
  std::string partial_header_;
  uint64_t left_ = 0;
};

// Frames are made anew, since a secret may span two of them.
class WebSocketFilter final : public BodyFilter {
 public:
  explicit WebSocketFilter(const Scrubber& scrubber) : messages_(scrubber), controls_(scrubber) {}

  std::string take(std::string_view& input) override {
    if (!frame_) frame_ = read_websocket_header(partial_header_, input);
    if (!frame_) return {};
    if (!frame_->masking_key.empty()) fail(Code::bad_peer, "a WebSocket frame from the origin is masked");
    const std::string_view piece =
        take_up_to(input, std::min<uint64_t>(frame_->length, kPieceBytes - payload_.size()));
    payload_ += piece;
    frame_->length -= piece.size();
    if (frame_->length > 0 && payload_.size() < kPieceBytes) return {};

    const WebSocketHeader header = *frame_;
    // What follows the first frame of a message has no opcode.
    frame_->first_byte &= WebSocketHeader::kFinal;
    if (header.length == 0) frame_.reset();
    const bool last = header.is_control() || (header.length == 0 && header.is_final());
    Scrubber& scrubber = header.is_control() ? controls_ : messages_;
    std::string payload = scrubber.feed(std::exchange(payload_, {}));
    if (last) payload += scrubber.finish();
    return websocket_frame(
        (header.first_byte & WebSocketHeader::kOpcode) | (last ? WebSocketHeader::kFinal : 0), payload);
  }

  std::string finish() override { return {}; }

 private:
  Scrubber messages_;
  Scrubber controls_;
  std::string partial_header_;
  std::optional<WebSocketHeader> frame_;  // Its length is what is left of it. Empty between frames.
  std::string payload_;
};

}  // namespace

std::unique_ptr<BodyFilter> plain_filter(Screening screening) {
  return std::make_unique<PlainFilter>(std::move(screening));
}

std::unique_ptr<BodyFilter> decoding_filter(const std::string& coding, Screening screening) {
  return std::make_unique<DecodingFilter>(coding, std::move(screening));
}

std::unique_ptr<BodyFilter> verifying_filter(const std::string& coding, Screening screening) {
  return std::make_unique<VerifyingFilter>(coding, std::move(screening));
}

bool is_clean(const std::string& coding, Screening screening, std::string_view start, bool is_whole) {
  EncodedSearch search(coding, std::move(screening));
  while ((!start.empty() || search.has_more()) && !search.has_found_something()) search.step(start);
  if (is_whole && !search.has_found_something()) search.finish();
  return !search.has_found_something();
}

std::unique_ptr<BodyFilter> message_filter(MessageFraming framing, Scrubber scrubber) {
  return std::make_unique<MessageFilter>(framing, std::move(scrubber));
}

std::unique_ptr<BodyFilter> websocket_filter(const Scrubber& scrubber) {
  return std::make_unique<WebSocketFilter>(scrubber);
}

std::optional<MessageFraming> message_framing(const http::Head& head) {
  const std::string type = to_lower(head.headers.get("Content-Type").value_or(""));
  if (is_grpc(head)) return MessageFraming::grpc;
  // The rest matter only as streams, where the end of each message would otherwise wait for the next.
  if (head.framing.kind == http::Framing::sized) return std::nullopt;
  if (type.starts_with("application/connect+") ||
      (type.starts_with("application/grpc-web") && !contains(type, "-text")))
    return MessageFraming::grpc;
  if (type.starts_with("application/vnd.amazon.eventstream")) return MessageFraming::aws_event_stream;
  return std::nullopt;
}

bool is_grpc(const http::Head& head) {
  const std::string type = to_lower(head.headers.get("Content-Type").value_or(""));
  return type == "application/grpc" || type.starts_with("application/grpc+") ||
         type.starts_with("application/grpc;");
}

}  // namespace airlock::gateway
