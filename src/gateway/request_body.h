// The body of a guest's request. Its start is kept, so that it can be judged, shown and signed before any of
// it leaves, and be sent again.
#pragma once

#include <functional>

#include "gateway/http/leg.h"

namespace airlock::gateway {

class RequestBody {
 public:
  // Whatever the guest sends passes through `inspect`, which may throw.
  // What read_more() keeps is counted in `held_total` for as long as this lives.
  RequestBody(Leg& guest, uint64_t& held_total, std::function<void(std::string_view)> inspect)
      : guest_(guest), held_total_(held_total), inspect_(std::move(inspect)) {}
  RequestBody(const RequestBody&) = delete;
  RequestBody& operator=(const RequestBody&) = delete;
  ~RequestBody() { held_total_ -= held_bytes_; }

  const std::string& start() const { return start_; }
  bool is_whole() const { return is_whole_; }

  // Reads until it has more than `limit`. A client may wait for the reply before it sends the rest, so this
  // waits only a moment.
  Task<> read_start(size_t limit);
  // Adds the next piece to the start, however long that takes. Throws if all requests together hold too much.
  Task<> read_more();
  // For a signature that covers it all. Throws if it is too large.
  Task<> read_whole();
  // The next piece to pass on, or an empty one at the end. It is kept too while the body is short.
  Task<std::string_view> next();
  Task<> discard_rest();

  Task<> send_100_continue();
  bool has_sent_continue() const { return has_sent_continue_; }

 private:
  // Returns whether it wants more.
  bool keep(std::string_view piece, size_t limit);
  Task<> keep_pieces(size_t limit);

  Leg& guest_;
  uint64_t& held_total_;
  std::function<void(std::string_view)> inspect_;
  std::string start_;
  bool is_whole_ = false;
  bool has_gap_ = false;  // A piece after the start was not kept.
  bool has_sent_continue_ = false;
  uint64_t held_bytes_ = 0;
};

}  // namespace airlock::gateway
