#include "gateway/http/decoder.h"

#include <span>

#define ZLIB_CONST
#include <brotli/decode.h>
#include <zlib.h>
#include <zstd.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock::gateway {

class Decoder::Format {
 public:
  enum class Progress : uint8_t { unfinished, complete, damaged };

  Format() = default;
  Format(const Format&) = delete;
  Format& operator=(const Format&) = delete;
  virtual ~Format() = default;
  // Moves the starts of both past the bytes that it has read and written.
  virtual Progress step(std::string_view& input, std::span<char>& room) = 0;
};

namespace {

constexpr size_t kDecodedPieceBytes = 64 * kKiB;
constexpr uint64_t kMaxRatio = 100;

// The sender chooses the size of a decoder's window, so each counts at its largest against one budget.
class WindowClaim {
 public:
  explicit WindowClaim(size_t bytes) : bytes_(bytes) {
    if (claimed() + bytes > kBudget)
      fail(Code::insufficient_resources, "too many brotli or zstd bodies are under way at once");
    claimed() += bytes;
  }
  WindowClaim(const WindowClaim&) = delete;
  WindowClaim& operator=(const WindowClaim&) = delete;
  ~WindowClaim() { claimed() -= bytes_; }

 private:
  static constexpr size_t kBudget = 256 * kMiB;

  static size_t& claimed() {
    static size_t bytes = 0;
    return bytes;
  }

  size_t bytes_;
};

class Zlib final : public Decoder::Format {
 public:
  explicit Zlib(int window_bits) {
    if (inflateInit2(&stream_, window_bits) != Z_OK) fail(Code::internal, "cannot start zlib");
  }
  ~Zlib() override { inflateEnd(&stream_); }

  Progress step(std::string_view& input, std::span<char>& room) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(std::to_address(input.begin()));
    stream_.avail_in = input.size();
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    stream_.avail_out = room.size();
    const int result = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    room = room.last(stream_.avail_out);
    if (result == Z_OK || result == Z_BUF_ERROR) return Progress::unfinished;
    // One stream may follow another.
    return result == Z_STREAM_END && inflateReset(&stream_) == Z_OK ? Progress::complete : Progress::damaged;
  }

 private:
  z_stream stream_{};
};

class Brotli final : public Decoder::Format {
 public:
  Brotli() {
    if (!state_) fail(Code::internal, "cannot start brotli");
  }

  Progress step(std::string_view& input, std::span<char>& room) override {
    const auto* next_in = reinterpret_cast<const uint8_t*>(std::to_address(input.begin()));
    auto* next_out = reinterpret_cast<uint8_t*>(room.data());
    size_t unread = input.size();
    size_t free = room.size();
    const auto result =
        BrotliDecoderDecompressStream(state_.get(), &unread, &next_in, &free, &next_out, nullptr);
    input.remove_prefix(input.size() - unread);
    room = room.last(free);
    if (result == BROTLI_DECODER_RESULT_SUCCESS)
      return input.empty() ? Progress::complete : Progress::damaged;
    return result == BROTLI_DECODER_RESULT_ERROR ? Progress::damaged : Progress::unfinished;
  }

 private:
  WindowClaim window_{16 * kMiB};
  std::unique_ptr<BrotliDecoderState, void (*)(BrotliDecoderState*)> state_{
      BrotliDecoderCreateInstance(nullptr, nullptr, nullptr), BrotliDecoderDestroyInstance};
};

class Zstd final : public Decoder::Format {
 public:
  Zstd() {
    // HTTP allows windows of up to 8 MiB (RFC 9659).
    if (!context_ || ZSTD_isError(ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, 23)) != 0)
      fail(Code::internal, "cannot start zstd");
  }

  Progress step(std::string_view& input, std::span<char>& room) override {
    ZSTD_inBuffer from{std::to_address(input.begin()), input.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(result) != 0) return Progress::damaged;
    input.remove_prefix(from.pos);
    room = room.subspan(to.pos);
    return result == 0 ? Progress::complete : Progress::unfinished;
  }

 private:
  WindowClaim window_{8 * kMiB};
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

std::unique_ptr<Decoder::Format> format_for(std::string_view coding, char first_byte) {
  if (coding == "br") return std::make_unique<Brotli>();
  if (coding == "zstd") return std::make_unique<Zstd>();
  if (coding != "deflate") return std::make_unique<Zlib>(MAX_WBITS + 16);
  // Some servers leave out the zlib header that "deflate" calls for (RFC 9110, section 8.4.1.2).
  return std::make_unique<Zlib>((first_byte & 0x0f) == Z_DEFLATED ? MAX_WBITS : -MAX_WBITS);
}

}  // namespace

std::string content_coding(const http::Head& head) {
  std::vector<std::string> codings;
  for (const auto& [name, value] : head.headers) {
    if (equal_ignoring_case(name, "Content-Encoding") && !value.empty() &&
        !equal_ignoring_case(value, "identity"))
      codings.push_back(to_lower(value));
  }
  return join(codings, ", ");
}

Decoder::Decoder(std::string coding) : coding_(std::move(coding)) {
  if (!is_one_of(coding_, {"gzip", "x-gzip", "deflate", "br", "zstd"}))
    fail(Code::bad_peer, "the body is encoded as {}, so it cannot be checked", quote(coding_));
}

Decoder::~Decoder() = default;

std::string Decoder::take(std::string_view& input) {
  if (input.empty() && !has_more_) return {};
  if (!format_) format_ = format_for(coding_, input.front());
  std::string plain(kDecodedPieceBytes, '\0');
  std::span<char> room = plain;
  const size_t offered = input.size();
  const auto progress = format_->step(input, room);
  if (progress == Format::Progress::damaged) fail(Code::bad_peer, "the body's {} stream is damaged", coding_);
  complete_ = progress == Format::Progress::complete;
  has_more_ = room.empty() && !complete_;
  plain.resize(plain.size() - room.size());
  // A request's decoder may be kept for as long as its reply streams.
  if (complete_ && input.empty()) format_.reset();

  allowance_ += kMaxRatio * (offered - input.size());
  if (plain.size() > allowance_) fail(Code::bad_peer, "the body expands more than {} times", kMaxRatio);
  allowance_ -= plain.size();
  return plain;
}

void Decoder::finish() const {
  if (!complete_) fail(Code::bad_peer, "the body's {} stream was cut short", coding_);
}

}  // namespace airlock::gateway
