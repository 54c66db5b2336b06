// Reads a model's reply for the tokens that it has used, piece by piece and in bounded memory. The reply can
// be JSON, server-sent events, or an AWS event stream.
#pragma once

#include <memory>

#include "base/clock.h"
#include "policy/protocols/token_count.h"

namespace airlock::policy {

struct ReplyUsage {
  std::string model;
  TokenCount reported;
  // Of the text that has come since the latest report, and of all that could not be read.
  uint64_t unreported_bytes = 0;
  bool has_report = false;
  // The reply has said that it is complete, although its connection may go on for a moment.
  bool has_ended = false;

  bool operator==(const ReplyUsage&) const = default;
};

// What a call is charged. Where its reply has not reported all of it, the rest is estimated, on the high
// side. A reply is `whole` if it has not been cut off.
TokenCount tokens_to_charge(const ReplyUsage& usage, bool is_whole, uint64_t request_bytes,
                            Duration open_for);

// No input makes it throw.
class UsageReader {
 public:
  explicit UsageReader(std::string_view content_type);
  ~UsageReader();

  void feed(std::string_view bytes);
  void count_unreadable(uint64_t bytes) { usage_.unreported_bytes += bytes; }
  const ReplyUsage& usage() const { return usage_; }

 private:
  enum class Format : uint8_t { undecided, json, server_sent_events, aws_event_stream, unreadable };
  enum class LinePart : uint8_t { name, data, json, other };
  class Document;

  void read_event_line(std::string_view& bytes);
  void read_aws_message(std::string_view& bytes);

  Format format_;
  ReplyUsage usage_;
  std::unique_ptr<Document> document_;
  LinePart line_part_ = LinePart::name;
  std::string start_;  // Of the line, or of the AWS message.
};

}  // namespace airlock::policy
