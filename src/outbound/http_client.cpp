#include "outbound/http_client.h"

#include "base/units.h"
#include "net/http/connection.h"
#include "net/maybe_tls_stream.h"
#include "outbound/dialer.h"

namespace airlock::outbound {
namespace {

// Rules know a port of this host only as raw TCP.
policy::Destination destination_of(const HttpClient::Post& post) {
  policy::Destination destination = post.request.destination();
  if (destination.is_host_loopback()) destination.protocol = policy::Protocol::tcp;
  return destination;
}

policy::Rulebook rulebook_for(const HttpClient::Post& post) {
  const policy::Destination destination = destination_of(post);
  policy::Rulebook rulebook{.policy = {.allow = {policy::Rule::for_all_of(destination)}},
                            .ceilings = post.ceilings};
  if (post.may_dial_this_host) rulebook.policy.host_ports = {destination.port};
  return rulebook;
}

}  // namespace

policy::Request HttpClient::parse_url(const std::string& url) {
  auto request = policy::Request::for_url(url);
  if (!request)
    fail(Code::invalid_request, "{} is not an https:// or http:// URL with a host name", quote(url));
  request->method = "POST";
  return *request;
}

void HttpClient::require_within_ceilings(const Post& post) {
  const policy::Destination destination = destination_of(post);
  const policy::Rulebook rulebook = rulebook_for(post);
  const auto verdict =
      destination.is_host_loopback() ? rulebook.judge(destination) : rulebook.judge(post.request);
  if (verdict.decision != policy::Decision::allow)
    fail(Code::forbidden, "a ceiling does not allow a POST to {}{}", post.request.authority(),
         post.request.path.str());
}

Task<Tls> HttpClient::tls_for(std::string host) {
  if (!context_) {
    context_ = co_await offload([&] {
      TlsContext context = make_tls_context(TLS_client_method());
      require_tls(SSL_CTX_load_verify_file(context.get(), egress_.roots_file.c_str()) == 1);
      return context;
    });
  }
  Tls tls = make_tls(context_.get());
  connect_to_name(tls.get(), host);
  co_return tls;
}

Task<HttpClient::Reply> HttpClient::send(Post post) {
  require_within_ceilings(post);
  const policy::Request& request = post.request;
  Dialer dialer(egress_);
  dialer.set_rulebook(rulebook_for(post));
  // A proxy is always asked for a tunnel, which needs no relay.
  TaskGroup no_relays(co_await this_executor);
  MaybeTlsStream socket((co_await dialer.dial({.destination = destination_of(post)}, no_relays)).socket);
  if (request.tls) co_await socket.handshake(co_await tls_for(request.host.str()));

  http::Head head{.method = "POST",
                  .target = request.target(),
                  .keep_alive = false,
                  .headers = {{"Host", request.authority()}, {"User-Agent", "airlock/" AIRLOCK_VERSION}},
                  .framing = {http::Framing::sized, post.body.size()}};
  for (const auto& [name, value] : post.headers) head.headers.add(name, value);
  http::Connection connection(socket);
  co_await connection.write_head(head, post.body);
  Reply reply{(co_await connection.read_reply(head, request.host.str())).status};
  if (post.reads_reply_body) reply.body = co_await connection.read_whole_body(kMiB);
  co_return reply;
}

}  // namespace airlock::outbound
