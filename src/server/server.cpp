#include "server/server.h"

#include "base/os/sockets.h"
#include "server/log.h"

namespace airlock::server {
namespace {

// For the TLS handshake, and again for the first request's head.
constexpr Duration kHandshakeTimeout = 20s;
// For each later one.
constexpr Duration kIdleTimeout = 2min;

}  // namespace

Server::Server(Executor executor, v1::Context& context, e2b::Adapter* e2b, TlsIdentity* tls)
    : context_(context),
      routes_(v1::routes(context)),
      monitoring_routes_(v1::monitoring_routes(context)),
      e2b_(e2b),
      tls_(tls),
      tasks_(std::move(executor)) {
  if (tls != nullptr) tasks_.spawn(tls->follow_files());
}

Task<> Server::accept_clients(Pollable listener, Access access) {
  for (;;) tasks_.spawn(serve_client(co_await accept_from(listener), access));
}

Task<> Server::serve_client(Fd socket, Access access) {
  ClientConnection link(std::move(socket));
  if (access != Access::operator_only) link.slot.emplace(context_.clients, link.socket.io().fd());
  if (const auto error = co_await attempt(serve_requests(link, access)))
    log(Level::debug, "a connection ended early", {{"error", error->what()}});
}

Task<> Server::serve_requests(ClientConnection& link, Access access) {
  if (access == Access::by_key && tls_ != nullptr)
    co_await with_timeout(kHandshakeTimeout, "a handshake", link.socket.handshake(tls_->for_client()));
  for (Duration timeout = kHandshakeTimeout;; timeout = kIdleTimeout) {
    auto reading = link.http.read_head(http::Parser::Expect::request);
    // A connection that holds a sandbox is idle on purpose.
    std::erase_if(link.holds, [](const auto& hold) { return !hold.has_sandbox(); });
    const bool patient = access == Access::operator_only || !link.holds.empty();
    std::optional<http::Head> head;
    auto error = co_await attempt(store_result(
        patient ? std::move(reading) : with_timeout(timeout, "a request", std::move(reading)), head));
    if (!head && (!error || error->code() == Code::timeout || error->code() == Code::unreachable)) co_return;

    Exchange exchange(link, std::move(head).value_or(http::Head{.keep_alive = false}));
    const ScopeExit finish([&, begun = SteadyClock::now()] { record(exchange, begun); });
    if (!error) error = co_await attempt(handle(exchange, access));
    if (error) co_await exchange.reply_error(*error);
    if (!exchange.can_go_on()) break;
  }
  co_await with_timeout(kHandshakeTimeout, "the client to read", link.socket.close());
}

Task<> Server::handle(Exchange& exchange, Access access) {
  if (access == Access::by_key) {
    if (e2b_ != nullptr && co_await e2b_->handle(exchange)) co_return;
    if (const auto target =
            context_.previews ? context_.previews->target_of(exchange.request()) : std::nullopt) {
      exchange.route = "preview";
      co_return co_await serve_preview(exchange, context_.service, context_.service.audit(),
                                       context_.service.keys(), *context_.previews, *target);
    }
  }
  co_await dispatch(access == Access::monitoring ? monitoring_routes_ : routes_, exchange,
                    [&] { authenticate(exchange, access); });
}

void Server::authenticate(Exchange& exchange, Access access) const {
  const http::Headers& headers = exchange.request().headers;
  const auto project = headers.get(api::kProjectHeader);
  if (access == Access::operator_only) {
    const std::string name(project.value_or(kDefaultProject));
    exchange.caller = {context_.service.projects().get(name).name, kOperatorName, Role::operator_};
  } else if (access == Access::by_key) {
    const Actor holder =
        context_.service.keys().find_holder(service::bearer_key(headers.get("Authorization")));
    exchange.admit(holder, {holder.name});
    if (project && project != holder.project)
      fail(Code::forbidden, "this key is for the project {}, and not for {}", quote(holder.project),
           quote(*project));
  }
}

// Of its target only the sandbox is logged, since the rest may hold a token.
void Server::record(Exchange& exchange, SteadyClock::time_point begun) const {
  context_.metrics.count_request(exchange.route, exchange.status(), SteadyClock::now() - begun);
  const auto& error = exchange.error();
  const bool is_probe = std::ranges::any_of(
      monitoring_routes_, [&](const Route& route) { return exchange.route == "GET " + route.pattern; });
  const auto sandbox = exchange.path_parameters.find("id");
  const auto peer = SocketAddress::peer_of(exchange.connection().socket.io().fd());
  log(error && error->code() == Code::internal ? Level::error
      : is_probe && !error                     ? Level::debug
                                               : Level::info,
      "request",
      {{"request_id", exchange.id()},
       {"route", exchange.route},
       {"status", exchange.status()},
       {"duration_ms", elapsed_since(begun).count()},
       {"project", exchange.caller.project},
       {"actor", exchange.caller.name},
       {"peer", peer ? peer->str() : ""},
       {"sandbox", sandbox != exchange.path_parameters.end() ? sandbox->second : ""},
       {"code", error ? name_of(error->code()) : ""},
       {"error", error && error->code() == Code::internal ? error->what() : ""}});
}

}  // namespace airlock::server
