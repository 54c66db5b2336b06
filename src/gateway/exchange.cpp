#include "gateway/exchange.h"

#include "gateway/flow.h"
#include "gateway/git_push.h"
#include "gateway/own_reply.h"
#include "gateway/providers/call_meter.h"
#include "gateway/providers/provider_guard.h"
#include "gateway/replies/reply_filter.h"
#include "policy/protocols/token_service.h"

namespace airlock::gateway {
namespace {

using http::Framing;

// They are only hints, and a guest that does not read them must not pile them up.
constexpr size_t kMaxInterims = 8;
constexpr Duration kContinueTimeout = 3s;

// A daemon that has only just started renews its tokens first.
constexpr Duration kRenewalTimeout = 15s;
constexpr size_t kMaxTokenRequestBytes = 64 * kKiB;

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
    if (meter_ && error && found_origin_stale(*error)) meter_->note_never_received();
    if (!error || reply_begun_ || (guest_retries_ && found_origin_stale(*error))) co_return;
    record_->status = status_for(error->code());
    co_await try_with_peer("explain a refusal", explain());
  }

 private:
  bool found_origin_stale(const Error& error) const {
    return reused_origin_ && !reply_begun_ && error.code() == Code::unreachable;
  }

  Task<> explain() {
    OwnReply reply = plain_refusal(*record_);
    if (provider_guard_ && provider_guard_->has_refused())
      reply = model_api_refusal(*record_, provider_guard_->api());
    if (meter_ && meter_->has_refused()) reply = model_api_refusal(*record_, meter_->api());
    if (connection_.http2 && is_grpc(head_)) reply = grpc_refusal(*record_);
    if (push_ && push_->commands().expects_report() && !record_->forwarded) {
      // Git reads no reply until it has sent its pack.
      co_await with_timeout(10min, "the rest of a push", body_.discard_rest());
      reply = push_refusal(*record_, push_->commands());
    }
    co_await with_timeout(30s, "the guest to read", send_own_reply(guest_, head_, std::move(reply)));
  }

  Task<> judge_and_forward() {
    record_->method = head_.method;
    record_->path = cut(head_.target, '?').before;
    policy::Request& request = request_.emplace(policy::Request::interpret(head_, connection_.transport));
    secrets_.emplace(context_.keyring, request);
    provider_guard_ = ProviderGuard::for_request(context_.rulebook, request, head_);
    if (auto call = policy::ModelCall::recognise(request, head_))
      meter_.emplace(context_, std::move(*call), provider_guard_.get(), head_.framing, record_);
    connection_.record.host = record_->host = request.host.str();
    record_->method = request.method;
    record_->path = request.path.str();
    if (policy::is_for_token_service(context_.keyring.credentials(), request) &&
        co_await answer_token_call(request))
      co_return;
    Flow flow(context_, request.destination(), &request, record_);
    // Before the flow ends, since a change of policy waits for that.
    const ScopeExit let_go([&] {
      if (flow.is_revoked() && reply_begun_) guest_.reset();
      if (flow.is_revoked() && origin_) origin_->leg().reset();
      origin_.reset();
    });
    co_await flow.guard(forward(flow, request));
  }

  // Returns false if the request is to be judged like any other.
  Task<bool> answer_token_call(const policy::Request& request) {
    while (head_.framing.has_body() && !body_.is_whole() && body_.start().size() <= kMaxTokenRequestBytes)
      co_await body_.read_more();
    auto answer =
        policy::answer_token_call(context_.keyring.credentials(), request, head_, body_.start(), now_ms());
    if (!answer) co_return false;
    record_->verdict = AuditVerdict::allowed;
    record_->status = answer->status;
    record_->reason = answer->secret.empty() ? "the gateway answered it"
                                             : "the gateway answered it for the secret " + answer->secret;
    reply_begun_ = true;
    co_await send_own_reply(guest_, head_,
                            {{.status = answer->status, .headers = answer->headers}, answer->body});
    co_return true;
  }

  Task<> forward(Flow& flow, policy::Request& request) {
    if (request.git && request.git->has_commands && head_.framing.has_body()) {
      // Nothing is read for a host that is refused as a whole.
      if (context_.rulebook.judge(request.destination()).is_denied()) flow.needs_approval();
      co_await push_.emplace(body_, policy::rebuild(request, head_)).read_commands(*request.git);
      const auto& refs = request.git->refs;
      if (!refs.empty())
        record_->refs.emplace(refs.begin(),
                              refs.begin() + std::min<ptrdiff_t>(std::ssize(refs), wire::kMaxRecordedRefs));
    }
    // So that a refusal of the body usually comes before anything is dialled, and before a person is asked.
    if (head_.framing.has_body() && (provider_guard_ || meter_ || secrets().wants_body(head_))) {
      flow.needs_approval();
      co_await body_.read_start(context_.gather_limit());
      if (meter_ && body_.is_whole() && meter_->is_for_another_api()) meter_.reset();
    }
    if (secrets().signs_body(head_)) {
      flow.needs_approval();
      co_await body_.read_whole();
    }
    co_await authorize(flow, request);
    if (secrets().awaits_renewal()) co_await race(wait_for_renewal(), sleep_for(kRenewalTimeout));
    if (meter_) co_await meter_->admit();
    do {
      co_await forward_with_retry(flow, request);
    } while (!reply_begun_);
  }

  Task<> wait_for_renewal() {
    while (secrets().awaits_renewal()) co_await context_.reconfigured.wait();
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
    const bool can_resend = origin_ && !reply_begun_ && record_->bytes_sent <= body_.start().size();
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
    auto swapped_body = body_to_swap();
    secrets().add_to(outgoing, swapped_body ? &*swapped_body : nullptr);
    if (!record_->approval.empty() && secrets().names() != shown_secrets_)
      fail(Code::forbidden,
           "the request's secrets are no longer those that were shown for its approval: send the request "
           "again");
    // S3 takes them for a part of an object's name, so the path that was judged names another object.
    if (secrets().is_signed_for_s3() && head_.target.starts_with('/') &&
        cut(head_.target, '?').before != request.path.str())
      fail(Code::forbidden, "an object's key cannot have '.' or '..' between its slashes");
    record_->secrets = secrets().names();
    if (!filter_ && secrets().must_screen_reply()) filter_.emplace(secrets(), context_.gather_limit());
    if (filter_) filter_->prepare(outgoing);
    if (provider_guard_) outgoing.headers.remove("Sec-WebSocket-Extensions");
    // The origin can then refuse a body before it is sent.
    origin_answers_expect_ =
        http::expects_continue(head_) && head_.framing.has_body() && !body_.has_sent_continue();
    chunk_signer_ = secrets().sign(outgoing, swapped_body ? *swapped_body : body_.start());
    if (origin_answers_expect_) outgoing.headers.add("Expect", "100-continue");
    require_still_allowed();
    co_await flow.begin([this] { require_still_allowed(); });
    connection_.record.verdict = AuditVerdict::allowed;
    if (meter_) meter_->begin();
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

  // A copy, since the guest's own text is needed if the request has to be sent again.
  std::optional<std::string> body_to_swap() {
    return body_.is_whole() && secrets().wants_body(head_) ? std::optional(body_.start()) : std::nullopt;
  }

  void require_still_allowed() {
    secrets().refuse_other_credentials(head_);
    if (provider_guard_) provider_guard_->review();
    if (meter_) meter_->require_countable();
    if (const auto& source = secrets().copied_object();
        source && context_.rulebook.judge(*source).decision != policy::Decision::allow)
      fail(Code::forbidden, "it copies from {}, which the sandbox may not read",
           quote(source->authority() + source->path.str()));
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
    if (head_.framing.has_body()) co_await body_.read_start(wire::kMaxShownBytes);
    http::Head outgoing = policy::rebuild(request, head_);
    wire::Question question{
        .tls = request.tls,
        .method = request.method,
        .target = request.target(),
        .body_base64 = to_base64(body_.start().substr(0, wire::kMaxShownBytes)),
        .body_complete =
            !head_.framing.has_body() || (body_.is_whole() && body_.start().size() <= wire::kMaxShownBytes)};
    if (push_ && !request.git.value().refs.empty() && !request.git.value().doubt) {
      question.refs = request.git.value().refs;
      question.commits = co_await push_->read_commits();
      question.body_base64.clear();
    }
    if (http::serialize(outgoing).size() > wire::kMaxShownBytes)
      fail(Code::too_large, "it needs an approval, and its headers are too long to show");
    for (const auto& header : outgoing.headers) question.headers.push_back(header.name + ": " + header.value);
    if (outgoing.framing.kind == Framing::sized)
      question.headers.push_back(fmt::format("Content-Length: {}", outgoing.framing.length));
    auto body = body_to_swap();
    secrets().add_to(outgoing, body ? &*body : nullptr);
    shown_secrets_ = question.secrets = secrets().names();
    co_return question;
  }

  // Whatever the guest sends passes here, before any of it goes to the origin.
  void inspect(std::string_view piece) {
    if (provider_guard_) provider_guard_->inspect(piece);
    if (meter_) meter_->count_request(piece);
  }

  // Returns false if the origin has stopped reading. Its reply will then say why.
  Task<bool> pass_on(std::string_view piece) {
    const std::string signed_chunks = chunk_signer_ ? chunk_signer_->feed(piece) : "";
    co_return !co_await attempt(origin_->leg().send(chunk_signer_ ? signed_chunks : piece));
  }

  // Ends only if the guest gives up. Its trailers are dropped, since they were never judged.
  Task<> relay_body(const std::optional<std::string>& swapped_body) {
    if (head_.framing.has_body()) {
      if (!origin_answers_expect_) co_await guest_.send_100_continue();
      record_->bytes_sent = body_.start().size();
      bool is_accepted = co_await pass_on(swapped_body ? *swapped_body : body_.start());
      while (is_accepted) {
        const std::string_view piece = co_await body_.next();
        if (piece.empty()) break;
        record_->bytes_sent += piece.size();
        is_accepted = co_await pass_on(piece);
      }
      if (is_accepted && chunk_signer_) chunk_signer_->finish();
      if (is_accepted) co_await try_with_peer("end a request", origin_->leg().end({}));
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

  Task<> relay_interim(http::Head reply) {
    if (reply.status == 100) co_return co_await body_.send_100_continue();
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
      if (origin_answers_expect_ && !body_.has_sent_continue()) {
        co_await race(store_reply(reply), sleep_for(kContinueTimeout));
        if (!reply) co_await body_.send_100_continue();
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
    if (meter_) meter_->open_reply(reply);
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
    const bool has_body = reply.framing.has_body();
    co_await guest_.send_head(std::move(reply));
    if (record_->status == 101) co_return co_await both(relay_frames(), relay_reply_body());
    // An HTTP/2 origin could send data that the head has ruled out.
    const auto error = co_await attempt(has_body ? relay_reply_body() : guest_.end({}));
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
    if (meter_) co_await meter_->read_reply(*piece);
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
      inspect(piece);
      co_await origin_->leg().send(piece);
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
  std::optional<CallMeter> meter_;
  RequestBody body_{guest_, context_.held_body_bytes, std::bind_front(&Exchange::inspect, this)};
  std::optional<GitPush> push_;
  std::optional<policy::ChunkSigner> chunk_signer_;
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
