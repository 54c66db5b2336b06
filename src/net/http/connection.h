// HTTP/1.1 messages over a stream, for either side of it. Bodies pass piece by piece, in constant memory.
#pragma once

#include <optional>

#include "base/async/stream.h"
#include "net/http/parser.h"

namespace airlock::http {

// One coroutine may read while another writes. The stream must outlive this.
class Connection {
 public:
  explicit Connection(Stream& stream) : stream_(stream) {}

  // Empty if the peer closed the connection between messages.
  Task<std::optional<Head>> read_head(Parser::Expect expect);
  // The reply to `request`, past any interim ones. Throws `unreachable` unless `peer` sends one that makes
  // sense.
  Task<Head> read_reply(const Head& request, std::string_view peer);
  // The same, but it may be an interim one.
  Task<Head> read_any_reply(const Head& request, std::string_view peer);
  // Empty at the end of the body; valid until the next read.
  Task<std::string_view> read_body();
  // The same, unless it would have to wait.
  std::optional<std::string_view> read_buffered_body() { return parser_.value().parse_body(input_); }
  // Throws too_large past `limit`.
  Task<std::string> read_whole_body(size_t limit);
  bool body_was_read() const { return parser_ && parser_->done(); }
  // The caller decides what becomes of them: whoever judged the head never saw them.
  const Headers& trailers() const { return parser_.value().trailers(); }
  const std::string& chunk_extension() const { return parser_.value().chunk_extension(); }
  bool has_unread_input() const { return !input_.data().empty(); }

  // Sends the head, together with the body's start if there is one.
  Task<> write_head(const Head& head, std::string_view body = {});
  Task<> write_body(std::string_view bytes);
  // Only chunks can be followed by trailers, so otherwise they are dropped.
  Task<> end_body(Headers trailers = {});
  // From here to flush() or end_body(), small writes are held back, to go out as one.
  void gather() { gathered_.emplace(); }
  Task<> flush();
  // Tells a client that sent `Expect: 100-continue` to go on.
  Task<> send_100_continue(const Head& request);

  // After an upgrade: the next bytes as they are. Empty once the peer has finished.
  Task<std::string_view> read_raw();
  // Passes those on, until this side has finished.
  Task<> pass_to(Connection& other);

 private:
  Task<bool> fill(size_t count);
  Task<> write(std::string_view bytes);

  Stream& stream_;
  ReadBuffer input_;
  std::optional<Parser> parser_;
  bool chunking_ = false;
  std::optional<std::string> gathered_;
};

// After an upgrade: passes bytes both ways, until both sides have finished or one fails.
Task<> splice(Connection& a, Connection& b);

// Whether another reply to the same request follows this one.
inline bool is_interim(const Head& reply) { return reply.status < 200 && reply.status != 101; }
// Whether the client waits for a 100 before it sends the body.
bool expects_continue(const Head& request);

// How a proxy frames a reply that it passes on. Chunks let the client tell an abort from the end.
Framing relayed_framing(const Head& request, const Head& reply);

}  // namespace airlock::http
