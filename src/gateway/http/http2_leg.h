#pragma once

#include "gateway/http/http2_session.h"
#include "gateway/http/leg.h"

namespace airlock::gateway {

// One HTTP/2 stream, with its heads in the form that HTTP/1.1 has them.
class Http2Leg final : public Leg {
 public:
  // A stream that the guest opened, or with none a new one toward an origin.
  Http2Leg(std::shared_ptr<Http2Session> session, bool tls,
           Http2Session::StreamHandle stream = std::make_shared<Http2Stream>())
      : session_(std::move(session)), stream_(std::move(stream)), tls_(tls) {}
  Http2Leg(const Http2Leg&) = delete;
  Http2Leg& operator=(const Http2Leg&) = delete;
  ~Http2Leg() override { session_->release(*stream_); }

  // The guest's. Throws if it is malformed.
  http::Head request() const;

  bool is_http2() const override { return true; }
  Task<> send_head(http::Head head) override;
  Task<> send(std::string_view bytes) override;
  Task<> end(http::Headers trailers) override;
  Task<http::Head> receive_reply() override;
  Refusal refusal() const override { return stream_->refusal; }
  Task<std::string_view> receive() override;
  http::Headers trailers() const override { return stream_->trailers; }
  Task<> send_100_continue() override;
  Task<> abandoned() override;
  Task<> send_interim(http::Head reply) override;
  // Other streams share what is on its way.
  void reset() override {}

 private:
  Task<> wait();

  std::shared_ptr<Http2Session> session_;
  Http2Session::StreamHandle stream_;
  bool tls_;
  bool asked_for_head_ = false;
  bool has_sent_continue_ = false;
  std::string piece_;
};

}  // namespace airlock::gateway
