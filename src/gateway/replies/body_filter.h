// Keeps secrets and earned tokens from reaching the guest, in each kind of body that can be read.
#pragma once

#include <memory>

#include "gateway/http/frame_header.h"
#include "gateway/replies/scrubber.h"
#include "gateway/replies/token_fields.h"

namespace airlock::gateway {

// Faults of the origin are thrown as `bad_peer`.
class BodyFilter {
 public:
  virtual ~BodyFilter() = default;
  // Takes some bytes off `input`, so that what it returns for them is of a bounded size.
  virtual std::string take(std::string_view& input) = 0;
  // Whether take() may return more even without input.
  virtual bool has_more() const { return false; }
  // What it has held back. Throws if the body cannot end here.
  virtual std::string finish() = 0;
};

// What is done to the text of a body.
struct Screening {
  Scrubber scrubber;
  std::optional<TokenFields> tokens;
  // The body ends where the connection does, so its end cannot be told from a cut.
  bool end_is_doubtful = false;
};

std::unique_ptr<BodyFilter> plain_filter(Screening screening);
// Its output is the decoded body.
std::unique_ptr<BodyFilter> decoding_filter(const std::string& coding, Screening screening);
// Its output is the encoded body as it came, some way behind the search. It throws if that finds something.
std::unique_ptr<BodyFilter> verifying_filter(const std::string& coding, Screening screening);
// Whether this start of an encoded body has nothing that would make verifying_filter() throw.
bool is_clean(const std::string& coding, Screening screening, std::string_view start, bool is_whole);

std::unique_ptr<BodyFilter> message_filter(MessageFraming framing, Scrubber scrubber);
std::unique_ptr<BodyFilter> websocket_filter(const Scrubber& scrubber);

std::optional<MessageFraming> message_framing(const http::Head& head);
bool is_grpc(const http::Head& head);

}  // namespace airlock::gateway
