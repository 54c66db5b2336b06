// Parses one HTTP/1.x message, without doing any I/O. Beast does the parsing; this adds the refusal of
// framing that two parsers could read differently, and keeps Beast's templates out of every other file.
#pragma once

#include <memory>
#include <string_view>

#include "base/async/stream.h"
#include "net/http/message.h"

namespace airlock::http {

inline constexpr size_t kMaxHeadBytes = 65536;
inline constexpr size_t kMaxFields = 256;
// The message of the error for a peer that speaks another protocol.
inline constexpr const char* kNotHttp = "this is not HTTP/1.1";

// Faults of the peer are thrown as invalid_request or too_large.
class Parser {
 public:
  enum class Expect : uint8_t { request, response, response_to_head };

  explicit Parser(Expect expect);
  Parser(Parser&&) noexcept;
  Parser& operator=(Parser&&) noexcept;
  ~Parser();

  // Each returns nothing if it needs more input.
  std::optional<Head> parse_head(ReadBuffer& input);
  // The next piece of the body, valid until `input` is next filled. An empty piece is the body's end.
  std::optional<std::string_view> parse_body(ReadBuffer& input);
  // Says that no more input will come. Throws `unreachable` unless that is how this message ends.
  void end_of_input();

  bool done() const;
  // Complete once the body is.
  const Headers& trailers() const;
  // What follows the size of the latest chunk, with its ';'.
  const std::string& chunk_extension() const;

  class Engine;

 private:
  bool advance(ReadBuffer& input);
  std::unique_ptr<Engine> engine_;
};

}  // namespace airlock::http
