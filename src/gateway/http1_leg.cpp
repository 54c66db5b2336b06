#include "gateway/http1_leg.h"

namespace airlock::gateway {

Task<std::optional<http::Head>> Http1Leg::receive_request() {
  request_ = {.keep_alive = false};
  invited_ = sent_all_ = keep_alive_ = false;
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
  http::Head reply = co_await http_.read_reply(request_, "the origin");
  switched_ = reply.status == 101;
  keep_alive_ = reply.keep_alive && request_.keep_alive && !switched_;
  co_return reply;
}

Task<std::string_view> Http1Leg::receive() { return switched_ ? http_.read_raw() : http_.read_body(); }

Task<> Http1Leg::invite_body() {
  if (!std::exchange(invited_, true)) co_await http_.invite_body(request_);
}

Task<> Http1Leg::abandoned() {
  co_await wait_for_hangup(peer_->io());
  // It may only have half-closed, and be waiting for the reply.
  co_await sleep_for(10s);
}

}  // namespace airlock::gateway
