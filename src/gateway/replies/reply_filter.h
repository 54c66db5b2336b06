// Turns a reply from a secret's host into what the guest may see. It chooses how the body is filtered, and
// makes the head describe the result. It does no I/O.
#pragma once

#include "gateway/replies/body_filter.h"
#include "gateway/replies/byte_range.h"
#include "gateway/secrets/secret_use.h"

namespace airlock::gateway {

// Faults of the origin are thrown as `bad_peer`.
class ReplyFilter {
 public:
  // `secrets` must outlive this. Up to `gather_limit` bytes of a body may be read before its head is decided.
  ReplyFilter(SecretUse& secrets, size_t gather_limit) : secrets_(secrets), gather_limit_(gather_limit) {}

  // Asks the origin for a reply that can be read.
  void prepare(http::Head& request);
  // Returns false if the request has to be prepared and sent again. That is so for a range of a compressed
  // object, or of one that may hold tokens, since these can be read only from their start.
  bool open(http::Head reply);

  // The next piece of the origin's body, or an empty one for its end. It must stay valid while next() has
  // output.
  void give(std::string_view piece);
  // Some bytes for the guest, possibly none. It is empty when it needs another piece.
  std::optional<std::string> next();

  // Null until enough of the body has been given to decide it.
  const http::Head* head() const { return body_ ? &head_ : nullptr; }
  // Whether the guest has all of its body. The origin may have more.
  bool is_complete() const { return finished_ || (whole_object_for_ && part_ && position_ >= part_->end); }

 private:
  bool needs_whole_object();
  void choose_part(const ContentRange& sent);

  void decide_head();
  void decide_head_of_encoded(const std::string& coding);
  void describe_part();
  Screening screening(TokenFields::Length length);
  std::string cut_to_part(std::string bytes);

  SecretUse& secrets_;
  size_t gather_limit_;
  std::optional<WidenedRange> range_;
  bool may_repeat_ = false;
  std::optional<http::Head> whole_object_for_;  // The 206 that made it ask for the whole object.

  http::Head head_;
  bool end_is_doubtful_ = false;
  std::optional<ContentRange> part_;  // What the guest gets, if not all.
  uint64_t position_ = 0;             // In the object, of the next byte that the body's filter puts out.
  uint64_t sent_end_ = 0;             // Where in the object the origin has said that its body ends.
  std::unique_ptr<BodyFilter> body_;
  std::string gathered_;
  std::string_view input_;
  bool input_ended_ = false;
  bool finished_ = false;
};

}  // namespace airlock::gateway
