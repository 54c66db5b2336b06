#include "net/http/connection.h"

#include "base/text.h"

namespace airlock::http {
namespace {

// One TLS record.
constexpr size_t kMaxGathered = 16384;

}  // namespace

Task<bool> Connection::fill(size_t count) {
  const size_t got = co_await stream_.read_some(input_.prepare(count));
  input_.commit(got);
  co_return got > 0;
}

Task<std::optional<Head>> Connection::read_head(Parser::Expect expect) {
  Parser& parser = parser_.emplace(expect);
  for (;;) {
    if (auto head = parser.parse_head(input_)) co_return head;
    if (co_await fill(4096)) continue;
    if (!has_unread_input()) co_return std::nullopt;
    parser.end_of_input();
  }
}

Task<Head> Connection::read_any_reply(const Head& request, std::string_view peer) {
  const auto expect = request.method == "HEAD" ? Parser::Expect::response_to_head : Parser::Expect::response;
  std::optional<Head> head;
  if (const auto error = co_await attempt(store_result(read_head(expect), head)))
    fail(Code::unreachable, "bad reply from {}: {}", peer, error->what());
  if (!head) fail(Code::unreachable, "{} closed the connection without a reply", peer);
  if (head->status == 101 && (request.upgrade.empty() || !upgrades_to(*head, request.upgrade)))
    fail(Code::unreachable, "{} switched protocols unasked", peer);
  co_return std::move(*head);
}

Task<Head> Connection::read_reply(const Head& request, std::string_view peer) {
  for (;;) {
    Head head = co_await read_any_reply(request, peer);
    if (!is_interim(head)) co_return head;
  }
}

Task<std::string_view> Connection::read_body() {
  for (;;) {
    if (const auto piece = read_buffered_body()) co_return *piece;
    if (!co_await fill(65536)) parser_.value().end_of_input();
  }
}

Task<std::string> Connection::read_whole_body(size_t limit) {
  std::string body;
  for (auto piece = co_await read_body(); !piece.empty(); piece = co_await read_body()) {
    if (piece.size() > limit - body.size()) fail(Code::too_large, "the body is longer than {} bytes", limit);
    body += piece;
  }
  co_return body;
}

Task<> Connection::write(std::string_view bytes) {
  if (gathered_ && gathered_->size() + bytes.size() <= kMaxGathered) {
    *gathered_ += bytes;
    co_return;
  }
  if (gathered_) co_await flush();
  co_await stream_.write(bytes);
}

Task<> Connection::flush() {
  const std::string bytes = std::exchange(gathered_, std::nullopt).value_or("");
  if (!bytes.empty()) co_await stream_.write(bytes);
}

Task<> Connection::write_head(const Head& head, std::string_view body) {
  chunking_ = head.framing.kind == Framing::chunked;
  std::string bytes = serialize(head);
  bytes += chunking_ ? encode_chunk(body) : body;
  co_await write(bytes);
}

Task<> Connection::write_body(std::string_view bytes) {
  if (chunking_) {
    co_await write(encode_chunk(bytes));
  } else {
    co_await write(bytes);
  }
}

Task<> Connection::end_body(Headers trailers) {
  if (chunking_) co_await write(encode_last_chunk(trailers));
  if (gathered_) co_await flush();
}

Task<> Connection::send_100_continue(const Head& request) {
  if (expects_continue(request)) co_await stream_.write("HTTP/1.1 100 Continue\r\n\r\n");
}

Task<std::string_view> Connection::read_raw() {
  if (!has_unread_input()) co_await fill(65536);
  const std::string_view bytes = input_.data();
  input_.consume(bytes.size());
  co_return bytes;
}

Task<> Connection::pass_to(Connection& other) {
  for (auto bytes = co_await read_raw(); !bytes.empty(); bytes = co_await read_raw())
    co_await other.stream_.write(bytes);
  co_await other.stream_.finish();
}

Task<> splice(Connection& a, Connection& b) { return both(a.pass_to(b), b.pass_to(a)); }

bool expects_continue(const Head& request) {
  return !request.http_1_0 && equal_ignoring_case(request.headers.get("Expect").value_or(""), "100-continue");
}

Framing relayed_framing(const Head& request, const Head& reply) {
  if (reply.framing.kind != Framing::chunked && reply.framing.kind != Framing::until_close)
    return reply.framing;
  return {request.http_1_0 ? Framing::until_close : Framing::chunked};
}

}  // namespace airlock::http
