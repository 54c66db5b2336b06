// An HTTP/2 connection, as either side of it. nghttp2 has the protocol; this moves its bytes, and keeps the
// state of each stream for the leg that uses it.
#pragma once

#include <deque>
#include <map>

#include "base/async/stream.h"
#include "gateway/http/leg.h"

struct nghttp2_session;

namespace airlock::gateway {

struct Http2Stream {
  int32_t id = 0;
  Condition changed;
  bool closed = false;
  std::optional<Error> failure;
  Leg::Refusal refusal = Leg::Refusal::none;

  http::Headers fields;  // Of the block that is arriving, pseudo-headers included.
  size_t field_bytes = 0;
  std::deque<http::Headers> interim;
  std::optional<http::Headers> head;
  bool head_was_last = false;
  std::deque<std::string> inbox;  // The stream's window is its bound.
  http::Headers trailers;
  bool received_all = false;

  std::string outbox;
  size_t outbox_taken = 0;
  std::optional<http::Headers> last_words;  // The trailers, once nothing else will be sent.
  bool sent_all = false;
};

// The bytes that all of a gateway's streams hold. Past a bound, the stream that brings more is reset.
struct Http2Budget {
  size_t held = 0;
};

class Http2Session {
 public:
  enum class Role : uint8_t { server, client };
  using StreamHandle = std::shared_ptr<Http2Stream>;

  Http2Session(std::shared_ptr<Stream> peer, Role role, Http2Budget& budget);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session();

  // Until the connection ends or close() is called. Every stream that is left then fails.
  Task<> run();
  void close() { closing_.set(); }
  bool is_open() const { return !closing_.is_set(); }
  uint64_t bytes_heard() const { return bytes_heard_; }

  // For a server: the next stream that has its head, or has failed without one.
  Task<StreamHandle> accept();
  // For a client.
  bool has_room() const;

  // A client's first head gives the stream its id. Names must be in lower case.
  void send_head(const StreamHandle& stream, const http::Headers& fields, bool last);
  void send_interim(const Http2Stream& stream, const http::Headers& fields);
  // After the outbox or the last words have changed.
  void resume(const Http2Stream& stream);
  // The oldest piece of the inbox, which must have one. The window opens by as much.
  std::string take_piece(Http2Stream& stream);
  // Resets it, unless it is complete.
  void release(Http2Stream& stream);

 private:
  struct Callbacks;
  Task<> read_frames();
  Task<> write_frames();
  void end_stream(Http2Stream& stream, std::optional<Error> failure);

  std::shared_ptr<Stream> peer_;
  Role role_;
  Http2Budget& budget_;
  uint64_t bytes_heard_ = 0;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_;
  std::map<int32_t, StreamHandle> streams_;  // Those that are open.
  std::deque<StreamHandle> arrived_;
  Condition arrival_;
  Condition has_output_;
  Event closing_;
};

}  // namespace airlock::gateway
