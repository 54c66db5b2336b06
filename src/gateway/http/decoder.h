// Undoes a body's Content-Encoding, piece by piece and in bounded memory: gzip, deflate, br or zstd.
#pragma once

#include <memory>

#include "base/units.h"
#include "net/http/message.h"

namespace airlock::gateway {

// In lower case. It is empty for a body that is not encoded.
std::string content_coding(const http::Head& head);

// Faults of the stream are thrown as `bad_peer`.
class Decoder {
 public:
  // One compression library's part of the work.
  class Format;

  // Throws for a coding that it does not know.
  explicit Decoder(std::string coding);
  ~Decoder();

  // Takes some bytes off `input`, and returns at most 64 KiB. Throws if the stream expands too much,
  // and `insufficient_resources` if the windows of all decoders would take too much memory.
  std::string take(std::string_view& input);
  // Whether take() may return more even without input.
  bool has_more() const { return has_more_; }
  // Throws if the stream cannot end here.
  void finish() const;

 private:
  std::string coding_;
  std::unique_ptr<Format> format_;
  bool has_more_ = false;
  bool complete_ = true;
  uint64_t allowance_ = 64 * kMiB;
};

}  // namespace airlock::gateway
