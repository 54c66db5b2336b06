#include "gateway/http/http2_leg.h"

#include "base/text.h"

namespace airlock::gateway {
namespace {

using http::Framing;

// nghttp2 has checked the fields' characters and order, and holds the body to its Content-Length.
http::Head head_of(const http::Headers& fields, bool was_last) {
  http::Head head{.method = std::string(fields.get(":method").value_or("")),
                  .target = std::string(fields.get(":path").value_or("")),
                  .status = parse_integer<int>(fields.get(":status").value_or("")).value_or(0)};
  const auto authority = fields.get(":authority");
  if (authority) head.headers.add("Host", *authority);
  std::vector<std::string> cookies;
  for (const auto& field : fields) {
    // A Host that differs is kept, so that the request is refused for having two.
    if (field.name.starts_with(':') || (field.name == "host" && field.value == authority)) continue;
    if (field.name == "cookie") {
      cookies.push_back(field.value);
    } else {
      head.headers.add(field.name, field.value);
    }
  }
  if (!cookies.empty()) head.headers.add("cookie", join(cookies, "; "));

  const uint64_t length = parse_integer<uint64_t>(fields.get("content-length").value_or("")).value_or(0);
  head.framing = was_last     ? Framing{Framing::sized, 0}
                 : length > 0 ? Framing{Framing::sized, length}
                              : Framing{Framing::chunked};
  return head;
}

void add_fields(http::Headers& fields, http::Headers headers) {
  for (const char* name : {"Host", "Transfer-Encoding", "Connection"}) headers.remove(name);
  for (const auto& header : headers) fields.add(to_lower(header.name), header.value);
}

}  // namespace

http::Head Http2Leg::request() const {
  if (!stream_->head) throw Error(stream_->failure.value());
  http::Head head = head_of(*stream_->head, stream_->head_was_last);
  const std::string_view scheme = tls_ ? "https" : "http";
  if (stream_->head->get(":scheme").value_or(scheme) != scheme)
    fail(Code::forbidden, "the request's :scheme is not that of its connection");
  // Its trailers, which are all that could follow, would be dropped anyway.
  if (head.headers.get("content-length") == "0") head.framing = {Framing::sized, 0};
  const bool expects_body = head.method == "POST" || head.method == "PUT" || head.method == "PATCH";
  if (!head.framing.has_body() && !expects_body) head.framing = {};
  return head;
}

Task<> Http2Leg::wait() {
  if (stream_->closed)
    throw Error(stream_->failure.value_or(Error(Code::unreachable, "the stream has ended")));
  co_await stream_->changed.wait();
}

Task<> Http2Leg::send_head(http::Head head) {
  if (stream_->closed) co_await wait();
  http::Headers fields;
  if (head.status == 0) {
    asked_for_head_ = head.method == "HEAD";
    fields = {{":method", head.method},
              {":scheme", tls_ ? "https" : "http"},
              {":authority", std::string(head.headers.get("Host").value_or(""))},
              {":path", head.target}};
  } else {
    fields = {{":status", std::to_string(head.status)}};
  }
  if (head.framing.kind != Framing::none) head.headers.remove("Content-Length");
  add_fields(fields, std::move(head.headers));
  // gRPC's replies that are only a status have no length.
  if (head.framing.kind == Framing::sized && !fields.get("grpc-status"))
    fields.add("content-length", std::to_string(head.framing.length));
  session_->send_head(stream_, fields, !head.framing.has_body());
}

Task<> Http2Leg::send(std::string_view bytes) {
  stream_->outbox = bytes;
  stream_->outbox_taken = 0;
  session_->resume(*stream_);
  while (stream_->outbox_taken < stream_->outbox.size()) co_await wait();
}

Task<> Http2Leg::end(http::Headers trailers) {
  add_fields(stream_->last_words.emplace(), std::move(trailers));
  session_->resume(*stream_);
  while (!stream_->sent_all) co_await wait();
}

Task<http::Head> Http2Leg::receive_reply() {
  while (!stream_->head && stream_->interim.empty()) {
    if (const auto error = co_await attempt(wait()))
      fail(Code::unreachable, "no reply from the origin: {}", error->what());
  }
  if (!stream_->interim.empty()) {
    http::Head early = head_of(stream_->interim.front(), /*was_last=*/false);
    stream_->interim.pop_front();
    early.framing = {};
    if (early.status != 101) co_return early;
    fail(Code::unreachable, "bad reply from the origin: HTTP/2 has no status 101");
  }
  http::Head head = head_of(*stream_->head, stream_->head_was_last);
  if (head.status < 200) fail(Code::unreachable, "bad reply from the origin: its status is {}", head.status);
  if (asked_for_head_ || head.status == 204 || head.status == 304) head.framing = {};
  co_return head;
}

Task<std::string_view> Http2Leg::receive() {
  while (stream_->inbox.empty() && !stream_->received_all) co_await wait();
  piece_ = stream_->inbox.empty() ? "" : session_->take_piece(*stream_);
  co_return piece_;
}

Task<> Http2Leg::send_100_continue() {
  if (!std::exchange(has_sent_continue_, true) &&
      equal_ignoring_case(stream_->head.value().get("expect").value_or(""), "100-continue"))
    session_->send_interim(*stream_, {{":status", "100"}});
  co_return;
}

Task<> Http2Leg::send_interim(http::Head reply) {
  http::Headers fields{{":status", std::to_string(reply.status)}};
  add_fields(fields, std::move(reply.headers));
  session_->send_interim(*stream_, fields);
  co_return;
}

Task<> Http2Leg::abandoned() {
  while (!stream_->closed || !stream_->failure || stream_->sent_all) co_await stream_->changed.wait();
}

}  // namespace airlock::gateway
