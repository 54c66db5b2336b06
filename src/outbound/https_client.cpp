#include "outbound/https_client.h"

#include "base/units.h"
#include "net/http/connection.h"
#include "net/maybe_tls_stream.h"
#include "outbound/dialer.h"

namespace airlock::outbound {

Task<Tls> HttpsClient::tls_for(std::string host) {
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

Task<HttpsClient::Reply> HttpsClient::post(std::string url, http::Headers headers, std::string body,
                                           std::vector<policy::Ceiling> ceilings) {
  auto request = policy::Request::for_url(url);
  if (!request || !request->tls) fail(Code::invalid_request, "{} is not an https:// URL", quote(url));
  request->method = "POST";
  const policy::Rulebook rulebook{.policy = {.allow = {policy::Rule::for_all_of(request->destination())}},
                                  .ceilings = std::move(ceilings)};
  if (rulebook.judge(*request).decision != policy::Decision::allow)
    fail(Code::forbidden, "a ceiling does not allow a POST to {}{}", request->authority(),
         request->path.str());
  Dialer dialer(egress_);
  dialer.set_rulebook(rulebook);
  // Only requests in the clear need a relay.
  TaskGroup no_relays(co_await this_executor);
  MaybeTlsStream socket((co_await dialer.dial({.destination = request->destination()}, no_relays)).socket);
  co_await socket.handshake(co_await tls_for(request->host.str()));

  http::Head head{.method = "POST",
                  .target = request->target(),
                  .keep_alive = false,
                  .headers = {{"Host", request->authority()}, {"User-Agent", "airlock/" AIRLOCK_VERSION}},
                  .framing = {http::Framing::sized, body.size()}};
  for (const auto& [name, value] : headers) head.headers.add(name, value);
  http::Connection connection(socket);
  co_await connection.write_head(head, body);
  const int status = (co_await connection.read_reply(head, request->host.str())).status;
  co_return Reply{status, co_await connection.read_whole_body(kMiB)};
}

}  // namespace airlock::outbound
