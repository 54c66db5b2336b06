#include "gateway/exchange.h"

#include "gateway/flow.h"
#include "gateway/providers/provider_guard.h"
#include "gateway/replies/reply_filter.h"

namespace airlock::gateway {
namespace {

using http::Framing;

// A body up to this size can be sent again, to an origin that has turned it away unread.
constexpr size_t kMaxKeptBody = 65536;
// They are only hints, and a guest that does not read them must not pile them up.
constexpr size_t kMaxInterims = 8;
constexpr Duration kContinueTimeout = 3s;

int status_for(Code code) {
  switch (code) {
    case Code::forbidden:
      return 403;
    case Code::invalid_request:
      return 400;
    case Code::too_large:
      return 431;
    case Code::insufficient_resources:
      return 503;
    case Code::timeout:
      return 504;
    default:
      return 502;
  }
}

class Exchange {
 public:
  Exchange(Context& context, InboundConnection& connection, Leg& guest)
      : context_(context),
        connection_(connection),
        guest_(guest),
        // Clients try again when a connection that they had used before breaks off, but not after a 502.
        guest_retries_(connection.requests++ > 0 && !connection.http2),
        record_(context.uplink, {.host = connection.record.host,
                                 .port = connection.record.port,
                                 .tls = connection.record.tls,
                                 .protocol = connection.record.protocol}) {}

  Task<> run(std::variant<http::Head, Error> request) {
    std::optional<Error> error;
    if (auto* head = std::get_if<http::Head>(&request)) {
      head_ = std::move(*head);
      error = co_await attempt(judge_and_forward());
    } else {
      error = std::get<Error>(request);
    }
    record_.conclude(error);
    if (!error || reply_begun_ || (guest_retries_ && found_origin_stale(*error))) co_return;
    record_->status = status_for(error->code());
    co_await try_with_peer("explain a refusal", with_timeout(30s, "the guest to read", explain()));
  }

 private:
  bool found_origin_stale(const Error& error) const {
    return reused_origin_ && !reply_begun_ && error.code() == Code::unreachable;
  }

  Task<> explain() {
    const bool denied = record_->verdict == AuditVerdict::denied;
    const std::string verdict = denied ? "denied" : "failed";
    const std::string message =
        fmt::format("airlock: request to {} {}: {}", printable(record_->host), verdict, record_->reason);
    // Many clients show only the status line.
    const std::string reason = fmt::format("Airlock {}: {}", verdict, record_->reason);
    http::Head reply{
        .status = record_->status,
        .reason = reason.size() < 300 ? reason : "",
        .keep_alive = false,
        .headers = {{"Content-Type", "text/plain; charset=utf-8"}, {"X-Airlock-Verdict", verdict}},
        .framing = {head_.method == "HEAD" ? Framing::none : Framing::sized, message.size() + 1}};
    std::string body = message + "\n";
    if (provider_guard_ && provider_guard_->has_refused()) {
      body = provider_guard_->error_body(message);
      reply.headers.set("Content-Type", "application/json");
      reply.framing.length = body.size();
    }
    if (connection_.http2 && is_grpc(head_)) {
      // PERMISSION_DENIED or UNAVAILABLE.
      reply = {.status = 200,
               .headers = {{"Content-Type", "application/grpc"},
                           {"grpc-status", denied ? "7" : "14"},
                           {"grpc-message", percent_encode(message)}}};
    }
    co_await guest_.send_head(reply);
    if (reply.framing.has_body()) co_await guest_.send(body);
    co_await guest_.end({});
  }

  Task<> judge_and_forward() {
    record_->method = head_.method;
    record_->path = cut(head_.target, '?').before;
    const policy::Request& request =
        request_.emplace(policy::Request::interpret(head_, connection_.transport));
    secrets_.emplace(context_.keyring, request);
    provider_guard_ = ProviderGuard::for_request(context_.rulebook, request, head_);
    connection_.record.host = record_->host = request.host.str();
    record_->method = request.method;
    record_->path = request.path.str();

    Flow flow(context_, request.destination(), &request, record_);
    // Before the flow ends, since a change of policy waits for that.
    const ScopeExit let_go([&] {
      if (flow.is_revoked() && reply_begun_) guest_.reset();
      if (flow.is_revoked() && origin_) origin_->leg().reset();
      origin_.reset();
    });
    co_await flow.guard(forward(flow, request));
  }

  Task<> forward(Flow& flow, const policy::Request& request) {
    // So that a refusal of the body usually comes before anything is dialled, and before a person is asked.
    if (head_.framing.has_body() && (provider_guard_ || secrets().wants_body(head_))) {
      flow.needs_approval();
      co_await read_start_of_body(context_.gather_limit());
    }
    co_await authorize(flow, request);
    do {
      co_await forward_with_retry(flow, request);
    } while (!reply_begun_);
  }

  // It returns without a reply if the filter needs the whole of an object, of which the origin has sent a
  // range.
  Task<> forward_with_retry(Flow& flow, const policy::Request& request) {
    // An origin may close an idle connection just as we use it. So a request that cannot be repeated
    // reuses only a connection that was in use within the last second.
    const bool repeatable =
        !head_.framing.has_body() && (request.method == "GET" || request.method == "HEAD");
    Origins::ReuseOptions reuse{request.tls || connection_.http2, repeatable || guest_retries_ ? 1h : 1s};
    const auto error = co_await attempt(try_origin(flow, request, reuse));
    if (!error) co_return;
    const bool can_resend = origin_ && !reply_begun_ && record_->bytes_sent <= body_start_.size();
    const Leg::Refusal refusal = can_resend ? origin_->leg().refusal() : Leg::Refusal::none;
    if (refusal == Leg::Refusal::none && !(repeatable && found_origin_stale(*error))) throw Error(*error);
    record_->bytes_sent = 0;
    co_await try_origin(flow, request, {reuse.http2 && refusal != Leg::Refusal::use_http1, 0s});
  }

  Task<> try_origin(Flow& flow, const policy::Request& request, Origins::ReuseOptions reuse) {
    origin_.reset();
    reused_origin_ = false;
    origin_ = co_await context_.origins.open(request, reuse, record_);
    reused_origin_ = origin_->is_reused();
    flow.set_resolved_destination(origin_->destination());
    co_await authorize(flow, request);

    http::Head outgoing = policy::rebuild(request, head_);
    // The guest's own text stays in body_start_, in case the request has to be sent again.
    std::optional<std::string> swapped_body;
    if (body_was_read_ && secrets().wants_body(head_)) swapped_body = body_start_;
    secrets().add_to(outgoing, swapped_body ? &*swapped_body : nullptr);
    if (!record_->approval.empty() && secrets().names() != shown_secrets_)
      fail(Code::forbidden,
           "the request's secrets are no longer those that were shown for its approval: send the request "
           "again");
    record_->secrets = secrets().names();
    if (!filter_ && secrets().must_screen_reply()) filter_.emplace(secrets(), context_.gather_limit());
    if (filter_) filter_->prepare(outgoing);
    if (provider_guard_) outgoing.headers.remove("Sec-WebSocket-Extensions");
    // The origin can then refuse a body before it is sent.
    origin_answers_expect_ = http::expects_continue(head_) && head_.framing.has_body() && !has_sent_continue_;
    secrets().sign(outgoing, head_.framing.has_body() ? swapped_body : "");
    if (origin_answers_expect_) outgoing.headers.add("Expect", "100-continue");
    require_still_allowed();
    co_await flow.begin([this] { require_still_allowed(); });
    connection_.record.verdict = AuditVerdict::allowed;
    co_await origin_->leg().send_head(std::move(outgoing));
    if (!head_.framing.has_body() && !request.is_websocket()) co_await origin_->leg().end({});
    // Both at once: an origin may answer before it has read the whole request.
    // Without a body there is only a hang-up to watch for, and HTTP/1.1 is slow to call one anyway.
    const bool only_watching = !head_.framing.has_body() && !connection_.http2;
    auto sending = relay_body(swapped_body);
    if (!co_await (only_watching ? race_with_head_start(1s, relay_reply(), std::move(sending))
                                 : race(relay_reply(), std::move(sending)))) {
      reused_origin_ = false;
      fail(Code::unreachable, "the guest hung up");
    }
  }

  void require_still_allowed() {
    secrets().refuse_other_credentials(head_);
    if (provider_guard_) provider_guard_->review();
  }

  Task<> authorize(Flow& flow, const policy::Request& request) {
    for (;;) {
      const bool must_ask = flow.needs_approval();
      secrets().refuse_other_credentials(head_);
      if (!must_ask) co_return;
      if (!co_await race(flow.seek_approval(co_await describe(request)), guest_.abandoned()))
        fail(Code::forbidden, "the guest gave up waiting for an approval");
    }
  }

  // The start of the body is read first, so that the guest cannot choose it after the answer.
  Task<wire::Question> describe(const policy::Request& request) {
    if (head_.framing.has_body()) co_await read_start_of_body(wire::kMaxShownBytes);
    http::Head outgoing = policy::rebuild(request, head_);
    wire::Question question{.tls = request.tls,
                            .method = request.method,
                            .target = request.target(),
                            .body_base64 = to_base64(body_start_.substr(0, wire::kMaxShownBytes)),
                            .body_complete = !head_.framing.has_body() ||
                                             (body_was_read_ && body_start_.size() <= wire::kMaxShownBytes)};
    if (http::serialize(outgoing).size() > wire::kMaxShownBytes)
      fail(Code::too_large, "it needs an approval, and its headers are too long to show");
    for (const auto& header : outgoing.headers) question.headers.push_back(header.name + ": " + header.value);
    if (outgoing.framing.kind == Framing::sized)
      question.headers.push_back(fmt::format("Content-Length: {}", outgoing.framing.length));
    std::string body = body_start_;
    secrets().add_to(outgoing, body_was_read_ && secrets().wants_body(head_) ? &body : nullptr);
    shown_secrets_ = question.secrets = secrets().names();
    co_return question;
  }

  // Whatever the guest sends passes here, before any of it goes to the origin.
  std::string_view inspected(std::string_view piece) {
    if (provider_guard_) provider_guard_->inspect(piece);
    return piece;
  }

  // Returns whether it wants more.
  bool keep_piece(std::string_view piece, size_t limit) {
    body_start_ += inspected(piece);
    body_was_read_ = piece.empty();
    return !body_was_read_ && body_start_.size() <= limit;
  }

  // A client may wait for the reply before it sends the rest, so this waits only a moment.
  Task<> read_start_of_body(size_t limit) {
    if (body_was_read_ || body_start_.size() > limit) co_return;
    co_await send_100_continue();
    while (const auto piece = guest_.receive_at_once()) {
      if (!keep_piece(*piece, limit)) co_return;
    }
    co_await race(keep_pieces(limit), sleep_for(2s));
  }

  Task<> keep_pieces(size_t limit) {
    while (keep_piece(co_await guest_.receive(), limit)) {
    }
  }

  // Ends only if the guest gives up. Its trailers are dropped, since they were never judged.
  Task<> relay_body(const std::optional<std::string>& swapped_body) {
    if (head_.framing.has_body()) {
      if (!origin_answers_expect_) co_await guest_.send_100_continue();
      // If the origin stops reading, its reply will say why.
      record_->bytes_sent = body_start_.size();
      for (bool accepted = !co_await attempt(origin_->leg().send(swapped_body ? *swapped_body : body_start_));
           accepted;) {
        const std::string_view piece = inspected(co_await guest_.receive());
        record_->bytes_sent += piece.size();
        if (record_->bytes_sent <= kMaxKeptBody) body_start_ += piece;
        accepted = !co_await attempt(piece.empty() ? origin_->leg().end({}) : origin_->leg().send(piece)) &&
                   !piece.empty();
      }
    }
    co_await guest_.abandoned();
  }

  // For an interim reply or trailers.
  http::Headers screened(http::Headers headers) {
    policy::strip_response_headers(headers);
    for (const char* name : {"Content-Length", "Transfer-Encoding"}) headers.remove(name);
    if (filter_) secrets().seal_headers(headers);
    secrets().scrub(headers);
    return headers;
  }

  Task<> send_100_continue() {
    has_sent_continue_ = true;
    return guest_.send_100_continue();
  }

  Task<> relay_interim(http::Head reply) {
    if (reply.status == 100) co_return co_await send_100_continue();
    // Many clients of HTTP/1.1 take a 103 for the final reply, which is why servers send it only over HTTP/2.
    if ((origin_->leg().is_http2() && !connection_.http2) || ++interims_ > kMaxInterims) co_return;
    // It could name a cookie or a token that only the final reply shows to be one.
    if (filter_) reply = {.status = reply.status};
    co_await guest_.send_interim({.status = reply.status,
                                  .reason = secrets().scrub(reply.reason),
                                  .headers = screened(reply.headers)});
  }

  Task<> store_reply(std::optional<http::Head>& reply) { reply = co_await origin_->leg().receive_reply(); }

  Task<http::Head> receive_final_reply() {
    for (;;) {
      std::optional<http::Head> reply;
      // An origin may ignore Expect, and some clients would wait for ever.
      if (origin_answers_expect_ && !has_sent_continue_) {
        co_await race(store_reply(reply), sleep_for(kContinueTimeout));
        if (!reply) co_await send_100_continue();
      }
      if (!reply) reply = co_await origin_->leg().receive_reply();
      if (!http::is_interim(*reply)) co_return std::move(*reply);
      co_await relay_interim(std::move(*reply));
    }
  }

  Task<> relay_reply() {
    http::Head reply = co_await receive_final_reply();
    // The origin has acted on the request, so nobody may send it again on a failure from here on.
    reused_origin_ = false;
    policy::strip_response_headers(reply.headers);
    reply.keep_alive = true;
    if (reply.status == 101) reply.upgrade = "websocket";
    if (filter_) {
      if (!filter_->open(std::move(reply))) co_return;
      while (filter_->head() == nullptr) {
        filter_->give(co_await next_piece_of_reply());
      }
      reply = *filter_->head();
    }
    record_->status = reply.status;
    reply_begun_ = true;
    if (reply.status != 101) guest_.gather();
    co_await guest_.send_head(reply);
    if (reply.status == 101) co_return co_await both(relay_frames(), relay_reply_body());
    // An HTTP/2 origin could send data that the head has ruled out.
    const auto error = co_await attempt(reply.framing.has_body() ? relay_reply_body() : guest_.end({}));
    if (!error) co_return;
    // A guest that had seen no head might send its request again.
    co_await try_with_peer("flush a reply", guest_.flush());
    throw Error(*error);
  }

  Task<std::string_view> next_piece_of_reply() {
    auto piece = origin_->leg().receive_at_once();
    if (!piece) {
      if (reply_begun_) co_await guest_.flush();
      piece = co_await origin_->leg().receive();
    }
    record_->bytes_received += piece->size();
    co_return *piece;
  }

  Task<> relay_filtered_body(ReplyFilter& filter) {
    for (;;) {
      while (const auto bytes = filter.next()) {
        if (!bytes->empty()) co_await guest_.send(*bytes);
      }
      if (filter.is_complete()) co_return;
      filter.give(co_await next_piece_of_reply());
    }
  }

  Task<> relay_reply_body() {
    if (filter_) {
      co_await relay_filtered_body(*filter_);
    } else {
      for (auto piece = co_await next_piece_of_reply(); !piece.empty();
           piece = co_await next_piece_of_reply())
        co_await guest_.send(piece);
    }
    co_await guest_.end(screened(origin_->leg().trailers()));
  }

  Task<> relay_frames() {
    for (auto piece = co_await guest_.receive(); !piece.empty(); piece = co_await guest_.receive()) {
      record_->bytes_sent += piece.size();
      co_await origin_->leg().send(inspected(piece));
    }
    co_await origin_->leg().end({});
  }

  SecretUse& secrets() { return secrets_.value(); }

  Context& context_;
  InboundConnection& connection_;
  Leg& guest_;
  bool guest_retries_;
  Recording record_;
  http::Head head_;
  std::optional<policy::Request> request_;
  std::optional<SecretUse> secrets_;
  std::unique_ptr<ProviderGuard> provider_guard_;
  std::vector<std::string> shown_secrets_;
  std::string body_start_;
  bool body_was_read_ = false;
  bool has_sent_continue_ = false;
  bool origin_answers_expect_ = false;
  size_t interims_ = 0;
  std::unique_ptr<Origins::Lease> origin_;
  bool reused_origin_ = false;
  std::optional<ReplyFilter> filter_;
  bool reply_begun_ = false;
};

}  // namespace

Task<> serve_exchange(Context& context, InboundConnection& connection, Leg& guest,
                      std::variant<http::Head, Error> request) {
  Exchange exchange(context, connection, guest);
  co_await exchange.run(std::move(request));
}

}  // namespace airlock::gateway
