#include "gateway/http/http1_leg.h"

namespace airlock::gateway {

Task<std::optional<http::Head>> Http1Leg::receive_request() {
  request_ = {.keep_alive = false};
  has_sent_continue_ = sent_all_ = keep_alive_ = false;
  auto head = co_await http_.read_head(http::Parser::Expect::request);
  if (head) request_ = *head;
  co_return head;
}

Task<> Http1Leg::send_head(http::Head head) {
  if (head.status == 0) {
    // An origin that ignores such a body would read it as the next request.
    head.keep_alive =
        !head.framing.has_body() || head.method == "POST" || head.method == "PUT" || head.method == "PATCH";
    // Without its headers, which may hold a secret.
    request_ = {.method = head.method, .keep_alive = head.keep_alive, .upgrade = head.upgrade};
    sent_all_ = keep_alive_ = false;
  } else {
    switched_ = head.status == 101;
    head.framing = http::relayed_framing(request_, head);
    sends_until_close_ = head.framing.kind == http::Framing::until_close;
    head.keep_alive = keep_alive_ =
        head.keep_alive && request_.keep_alive && http_.body_was_read() && !switched_;
  }
  co_await http_.write_head(head);
}

Task<> Http1Leg::send(std::string_view bytes) {
  return switched_ ? peer_->write(bytes) : http_.write_body(bytes);
}

Task<> Http1Leg::end(http::Headers trailers) {
  co_await (switched_ ? peer_->finish() : http_.end_body(std::move(trailers)));
  sent_all_ = true;
}

Task<http::Head> Http1Leg::receive_reply() {
  http::Head reply = co_await http_.read_any_reply(request_, "the origin");
  if (http::is_interim(reply)) co_return reply;
  receives_until_close_ = reply.framing.kind == http::Framing::until_close;
  switched_ = reply.status == 101;
  keep_alive_ = reply.keep_alive && request_.keep_alive && !switched_;
  co_return reply;
}

Task<std::string_view> Http1Leg::receive() {
  if (switched_) return http_.read_raw();
  return receives_until_close_ ? receive_until_close() : http_.read_body();
}

Task<std::string_view> Http1Leg::receive_until_close() {
  const std::string_view piece = co_await http_.read_body();
  if (piece.empty() && peer_->has_ended_unannounced())
    fail(Code::unreachable,
         "the reply has no length, and the origin closed the connection without a TLS close_notify, so the "
         "reply may be cut off");
  co_return piece;
}

Task<> Http1Leg::send_interim(http::Head reply) {
  if (!request_.http_1_0) co_await http_.write_head(reply);
}

Task<> Http1Leg::hang_up() {
  if (sent_all_) co_return co_await peer_->close();
  // To its client, a plain close would be the end of such a reply.
  if (sends_until_close_) peer_->reset();
}

Task<> Http1Leg::send_100_continue() {
  if (!std::exchange(has_sent_continue_, true)) co_await http_.send_100_continue(request_);
}

Task<> Http1Leg::abandoned() {
  co_await wait_for_hangup(peer_->io());
  // It may only have half-closed, and be waiting for the reply.
  co_await sleep_for(10s);
}

}  // namespace airlock::gateway
