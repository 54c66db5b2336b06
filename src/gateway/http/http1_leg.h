#pragma once

#include "gateway/http/leg.h"
#include "net/http/connection.h"
#include "net/maybe_tls_stream.h"

namespace airlock::gateway {

// An HTTP/1.1 connection, which is the leg of one exchange after another.
class Http1Leg final : public Leg {
 public:
  explicit Http1Leg(std::shared_ptr<MaybeTlsStream> peer) : peer_(std::move(peer)) {}

  // Begins the guest's next exchange. Empty if it has closed the connection.
  Task<std::optional<http::Head>> receive_request();

  bool is_http2() const override { return false; }
  Task<> send_head(http::Head head) override;
  Task<> send(std::string_view bytes) override;
  Task<> end(http::Headers trailers) override;
  void gather() override { http_.gather(); }
  Task<> flush() override { return http_.flush(); }
  Task<http::Head> receive_reply() override;
  Refusal refusal() const override { return Refusal::none; }
  Task<std::string_view> receive() override;
  std::optional<std::string_view> receive_at_once() override {
    return switched_ || receives_until_close_ ? std::nullopt : http_.read_buffered_body();
  }
  http::Headers trailers() const override { return switched_ ? http::Headers() : http_.trailers(); }
  Task<> send_100_continue() override;
  Task<> abandoned() override;
  Task<> send_interim(http::Head reply) override;
  void reset() override { peer_->reset(); }

  // Ends the guest's connection, in such a way that a reply which has broken off does not look whole.
  Task<> hang_up();
  // Whether both messages are complete, and neither side has said that they are the last.
  bool can_go_on() const { return sent_all_ && keep_alive_ && http_.body_was_read(); }
  // The same for an origin, which must also have been silent since.
  bool is_reusable() { return can_go_on() && !http_.has_unread_input() && peer_->is_idle(); }

 private:
  Task<std::string_view> receive_until_close();

  std::shared_ptr<MaybeTlsStream> peer_;
  http::Connection http_{*peer_};
  http::Head request_;
  bool has_sent_continue_ = false;
  bool sent_all_ = false;
  bool keep_alive_ = false;
  bool switched_ = false;
  // Whether the reply has no length, and ends with the connection.
  bool sends_until_close_ = false;
  bool receives_until_close_ = false;
};

}  // namespace airlock::gateway
