#include "gateway/request_body.h"

#include "base/units.h"

namespace airlock::gateway {
namespace {

// A body up to this size can be sent again, to an origin that has turned it away unread.
constexpr size_t kMaxKeptBody = 64 * kKiB;
// Of one body that is held whole, and of all.
constexpr size_t kMaxHeldBody = 32 * kMiB;
constexpr size_t kMaxHeldInAll = 96 * kMiB;

}  // namespace

Task<> RequestBody::send_100_continue() {
  has_sent_continue_ = true;
  return guest_.send_100_continue();
}

bool RequestBody::keep(std::string_view piece, size_t limit) {
  inspect_(piece);
  start_ += piece;
  is_whole_ = piece.empty();
  return !is_whole_ && start_.size() <= limit;
}

Task<> RequestBody::keep_pieces(size_t limit) {
  while (keep(co_await guest_.receive(), limit)) {
  }
}

Task<> RequestBody::read_start(size_t limit) {
  if (is_whole_ || start_.size() > limit) co_return;
  co_await send_100_continue();
  while (const auto piece = guest_.receive_at_once()) {
    if (!keep(*piece, limit)) co_return;
  }
  co_await race(keep_pieces(limit), sleep_for(2s));
}

Task<> RequestBody::read_more() {
  if (!has_sent_continue_) co_await send_100_continue();
  keep(co_await guest_.receive(), SIZE_MAX);
  held_total_ += start_.size() - std::exchange(held_bytes_, start_.size());
  if (held_total_ > kMaxHeldInAll)
    fail(Code::insufficient_resources, "the gateway holds too many large requests already");
}

Task<> RequestBody::read_whole() {
  while (!is_whole_) {
    co_await read_more();
    if (start_.size() > kMaxHeldBody)
      fail(Code::forbidden, "its signature covers its whole body, which can then be at most 32 MiB");
  }
}

Task<std::string_view> RequestBody::next() {
  const std::string_view piece = co_await guest_.receive();
  inspect_(piece);
  has_gap_ = has_gap_ || start_.size() + piece.size() > kMaxKeptBody;
  if (!has_gap_) start_ += piece;
  co_return piece;
}

Task<> RequestBody::discard_rest() {
  while (!is_whole_ && !(co_await guest_.receive()).empty()) {
  }
}

}  // namespace airlock::gateway
