// One side of one HTTP exchange, whatever its version. Each side is negotiated by itself, so the gateway
// joins any two of these.
#pragma once

#include "base/async/task.h"
#include "net/http/message.h"

namespace airlock::gateway {

// One coroutine may send while another receives. A peer that has gone is an Error with the code
// `unreachable`. Destroying a leg whose messages are not complete aborts them, in a way that the peer can
// tell from their end.
class Leg {
 public:
  // An origin's word that it has not acted on a request, which can therefore be sent again.
  enum class Refusal : uint8_t { none, try_again, use_http1 };

  virtual ~Leg() = default;

  virtual bool is_http2() const = 0;
  virtual Task<> send_head(http::Head head) = 0;
  virtual Task<> send(std::string_view bytes) = 0;
  // Also after a head that has no body.
  virtual Task<> end(http::Headers trailers) = 0;
  // From here to flush() or end(), it may hold back what is sent, so that a short message leaves in one
  // piece.
  virtual void gather() {}
  virtual Task<> flush() { co_return; }

  // Only toward an origin. Interim replies come first.
  virtual Task<http::Head> receive_reply() = 0;
  virtual Refusal refusal() const = 0;
  // Valid until the next call, and empty at the end. After a 101 it is the other protocol's bytes.
  virtual Task<std::string_view> receive() = 0;
  // The same, or nothing if it might have to wait.
  virtual std::optional<std::string_view> receive_at_once() { return std::nullopt; }
  virtual http::Headers trailers() const = 0;

  // Only toward the guest: answers `Expect: 100-continue`, and ends when the guest has given up.
  virtual Task<> send_100_continue() = 0;
  virtual Task<> abandoned() = 0;
  // Only toward the guest: a 102, a 103 or the like.
  virtual Task<> send_interim(http::Head reply) = 0;

  // When it is dropped, so is what has been sent and is still on its way.
  virtual void reset() = 0;
};

}  // namespace airlock::gateway
