#include "gateway/exchange.h"

#include "gateway/flow.h"
#include "gateway/reply_filter.h"
#include "gateway/scrubber.h"

namespace airlock::gateway {
namespace {

using http::Framing;

// A body up to this size can be sent again, to an origin that has turned it away unread.
constexpr size_t kMaxKeptBody = 65536;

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
  Exchange(Context& context, Visitor& visitor, Leg& guest)
      : context_(context),
        visitor_(visitor),
        guest_(guest),
        // Clients try again when a connection that they had used before breaks off, but not after a 502.
        guest_retries_(visitor.requests++ > 0 && !visitor.http2),
        record_(context.uplink, {.host = visitor.record.host,
                                 .port = visitor.record.port,
                                 .tls = visitor.record.tls,
                                 .protocol = visitor.record.protocol}) {}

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
    co_await attempt(with_timeout(30s, "the guest to read", explain()));
  }

 private:
  bool found_origin_stale(const Error& error) const {
    return reused_origin_ && !reply_begun_ && error.code() == Code::unreachable;
  }

  Task<> explain() {
    const bool denied = record_->verdict == wire::AuditVerdict::denied;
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
    if (visitor_.http2 && is_grpc(head_)) {
      // PERMISSION_DENIED or UNAVAILABLE.
      reply = {.status = 200,
               .headers = {{"Content-Type", "application/grpc"},
                           {"grpc-status", denied ? "7" : "14"},
                           {"grpc-message", percent_encode(message)}}};
    }
    co_await guest_.send_head(reply);
    if (reply.framing.has_body()) co_await guest_.send(message + "\n");
    co_await guest_.end({});
  }

  Task<> judge_and_forward() {
    record_->method = head_.method;
    record_->path = cut(head_.target, '?').before;
    const auto request = policy::Request::interpret(head_, visitor_.transport);
    visitor_.record.host = record_->host = request.host.str();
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
    co_await authorize(flow, request);
    // An origin may close an idle connection just as we use it. Who cannot try again takes only a warm one.
    const bool repeatable =
        !head_.framing.has_body() && (request.method == "GET" || request.method == "HEAD");
    Origins::Wishes wishes{request.tls || visitor_.http2, repeatable || guest_retries_ ? 1h : 1s};
    const auto error = co_await attempt(try_origin(flow, request, wishes));
    if (!error) co_return;
    const bool can_resend = origin_ && !reply_begun_ && record_->bytes_sent <= body_start_.size();
    const Leg::Refusal refusal = can_resend ? origin_->leg().refusal() : Leg::Refusal::none;
    if (refusal == Leg::Refusal::none && !(repeatable && found_origin_stale(*error))) throw Error(*error);
    record_->bytes_sent = 0;
    co_await try_origin(flow, request, {wishes.http2 && refusal != Leg::Refusal::use_http1, 0s});
  }

  Task<> try_origin(Flow& flow, const policy::Request& request, Origins::Wishes wishes) {
    origin_.reset();
    reused_origin_ = false;
    origin_ = co_await context_.origins.open(request, wishes);
    reused_origin_ = origin_->is_reused();
    flow.arrive(origin_->destination());
    co_await authorize(flow, request);

    http::Head outgoing = policy::rebuild(request, head_);
    auto additions = policy::add_credentials(context_.credentials, request, outgoing, now_ms());
    if (!record_->approval.empty() && additions.names != shown_secrets_)
      fail(Code::forbidden, "its secrets are no longer those that were shown for its approval");
    record_->secrets = additions.names;
    masks_ = std::move(additions.masks);
    policy::add_masks(masks_, context_.former_credentials, request);
    if (!masks_.empty()) ReplyFilter::prepare(outgoing);
    flow.begin([this, &request] { policy::refuse_other_credentials(context_.credentials, request, head_); });
    visitor_.record.verdict = wire::AuditVerdict::allowed;
    co_await origin_->leg().send_head(std::move(outgoing));
    if (!head_.framing.has_body() && !request.is_websocket()) co_await origin_->leg().end({});
    // Both at once: an origin may answer before it has read the whole request.
    // Without a body there is only a hang-up to watch for, and HTTP/1.1 is slow to call one anyway.
    const bool only_watching = !head_.framing.has_body() && !visitor_.http2;
    if (!co_await (only_watching ? race_with_head_start(1s, relay_reply(), relay_body())
                                 : race(relay_reply(), relay_body()))) {
      reused_origin_ = false;
      fail(Code::unreachable, "the guest hung up");
    }
  }

  Task<> authorize(Flow& flow, const policy::Request& request) {
    for (;;) {
      const bool must_ask = flow.needs_approval();
      policy::refuse_other_credentials(context_.credentials, request, head_);
      if (!must_ask) co_return;
      if (!co_await race(flow.seek_approval(co_await describe(request)), guest_.abandoned()))
        fail(Code::forbidden, "the guest gave up waiting for an approval");
    }
  }

  // The start of the body is read first, so that the guest cannot choose it after the answer.
  Task<wire::Question> describe(const policy::Request& request) {
    if (head_.framing.has_body()) co_await race(read_start_of_body(), sleep_for(2s));
    http::Head outgoing = policy::rebuild(request, head_);
    wire::Question question{.tls = request.tls,
                            .method = request.method,
                            .target = request.target(),
                            .body_base64 = to_base64(body_start_.substr(0, wire::kMaxShownBytes)),
                            .body_complete = !head_.framing.has_body() || body_was_read_};
    if (http::serialize(outgoing).size() > wire::kMaxShownBytes)
      fail(Code::too_large, "it needs an approval, and its headers are too long to show");
    for (const auto& header : outgoing.headers) question.headers.push_back(header.name + ": " + header.value);
    if (outgoing.framing.kind == Framing::sized)
      question.headers.push_back(fmt::format("Content-Length: {}", outgoing.framing.length));
    shown_secrets_ = question.secrets =
        policy::add_credentials(context_.credentials, request, outgoing, now_ms()).names;
    co_return question;
  }

  Task<> read_start_of_body() {
    co_await guest_.invite_body();
    while (!body_was_read_ && body_start_.size() <= wire::kMaxShownBytes) {
      const std::string_view piece = co_await guest_.receive();
      body_start_ += piece;
      body_was_read_ = piece.empty();
    }
  }

  // Ends only if the guest gives up. Its trailers are dropped, since they were never judged.
  Task<> relay_body() {
    if (head_.framing.has_body()) {
      co_await guest_.invite_body();
      // If the origin stops reading, its reply will say why.
      record_->bytes_sent = body_start_.size();
      for (bool accepted = !co_await attempt(origin_->leg().send(body_start_)); accepted;) {
        const std::string_view piece = co_await guest_.receive();
        record_->bytes_sent += piece.size();
        if (record_->bytes_sent <= kMaxKeptBody) body_start_ += piece;
        accepted = !co_await attempt(piece.empty() ? origin_->leg().end({}) : origin_->leg().send(piece)) &&
                   !piece.empty();
      }
    }
    co_await guest_.abandoned();
  }

  Task<> relay_reply() {
    http::Head reply = co_await origin_->leg().receive_reply();
    policy::strip_response_headers(reply.headers);
    reply.keep_alive = true;
    if (reply.status == 101) reply.upgrade = "websocket";
    const auto filter = masks_.empty() ? nullptr : ReplyFilter::open(reply, masks_);
    record_->status = reply.status;
    reply_begun_ = true;
    if (reply.status != 101) guest_.gather();
    co_await guest_.send_head(reply);
    if (reply.status == 101) co_return co_await both(relay_frames(), relay_reply_body(filter.get()));
    // An HTTP/2 origin could send data that the head has ruled out.
    const auto error =
        co_await attempt(reply.framing.has_body() ? relay_reply_body(filter.get()) : guest_.end({}));
    if (!error) co_return;
    // A guest that had seen no head might send its request again.
    co_await attempt(guest_.flush());
    throw Error(*error);
  }

  Task<std::string_view> next_piece_of_reply() {
    if (const auto piece = origin_->leg().receive_at_once()) co_return *piece;
    co_await guest_.flush();
    co_return co_await origin_->leg().receive();
  }

  Task<> relay_reply_body(ReplyFilter* filter) {
    for (auto piece = co_await next_piece_of_reply(); !piece.empty();
         piece = co_await next_piece_of_reply()) {
      record_->bytes_received += piece.size();
      if (filter == nullptr) co_await guest_.send(piece);
      while (filter != nullptr && !piece.empty()) co_await guest_.send(filter->take(piece));
    }
    if (filter != nullptr) co_await guest_.send(filter->finish());
    http::Headers trailers = origin_->leg().trailers();
    policy::strip_response_headers(trailers);
    for (const char* name : {"Content-Length", "Transfer-Encoding"}) trailers.remove(name);
    scrub(trailers, masks_);
    co_await guest_.end(std::move(trailers));
  }

  Task<> relay_frames() {
    for (auto piece = co_await guest_.receive(); !piece.empty(); piece = co_await guest_.receive()) {
      record_->bytes_sent += piece.size();
      co_await origin_->leg().send(piece);
    }
    co_await origin_->leg().end({});
  }

  Context& context_;
  Visitor& visitor_;
  Leg& guest_;
  bool guest_retries_;
  Recording record_;
  http::Head head_;
  std::vector<std::string> shown_secrets_;
  std::string body_start_;
  bool body_was_read_ = false;
  std::unique_ptr<Origins::Lease> origin_;
  bool reused_origin_ = false;
  std::vector<policy::Mask> masks_;
  bool reply_begun_ = false;
};

}  // namespace

Task<> serve_exchange(Context& context, Visitor& visitor, Leg& guest,
                      std::variant<http::Head, Error> request) {
  Exchange exchange(context, visitor, guest);
  co_await exchange.run(std::move(request));
}

}  // namespace airlock::gateway
