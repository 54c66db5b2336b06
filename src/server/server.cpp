#include "server/server.h"

#include "base/os/sockets.h"
#include "server/cluster/peer_routes.h"
#include "server/cluster/routing.h"
#include "server/console/browser.h"
#include "server/log.h"
#include "service/cluster/peer_calls.h"

namespace airlock::server {
namespace {

// For the TLS handshake, and again for the first request's head.
constexpr Duration kHandshakeTimeout = 20s;
// For each later one.
constexpr Duration kIdleTimeout = 2min;

bool is_for_sandbox(const Exchange& exchange, const e2b::Adapter* e2b) {
  return e2b != nullptr && e2b->destination_of(exchange.request()).sandbox;
}

}  // namespace

Server::Server(Executor executor, v1::Context& context, const ConsolePages& console, e2b::Adapter* e2b,
               TlsIdentity* tls)
    : context_(context),
      routes_(v1::routes(context)),
      monitoring_routes_(v1::monitoring_routes(context)),
      peer_routes_(peer_routes(context.service)),
      console_(console),
      e2b_(e2b),
      tls_(tls),
      tasks_(std::move(executor)) {
  if (tls != nullptr) tasks_.spawn(tls->follow_files());
  context.local_origin = [this] { return local_origin(); };
}

std::string Server::local_origin() {
  if (tls_ != nullptr && context_.url)
    fail(Code::wrong_state,
         "a link to the console needs the name that the daemon's certificate is for: put console_url = "
         "\"https://NAME:PORT\" in the config file, and restart the daemon");
  if (context_.url) {
    std::string origin = *context_.url;
    replace_all(origin, "//0.0.0.0:", "//127.0.0.1:");
    replace_all(origin, "//[::]:", "//[::1]:");
    return origin;
  }
  // Each daemon takes a new port, and so a new origin, in which nobody can have left a script behind.
  if (!console_port_) {
    Fd listener = listen_for_clients(SocketAddress::from("127.0.0.1", 0));
    const uint16_t port = console_port_.emplace(SocketAddress::local_of(listener.get()).port());
    context_.service.reserve_console_port(port);
    context_.previews = PreviewBase::parse(fmt::format("http://localhost:{}", port));
    listen(std::move(listener), Access::local_console);
  }
  return fmt::format("http://127.0.0.1:{}", *console_port_);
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
  if (access == Access::peers) {
    co_await with_timeout(
        kHandshakeTimeout, "a handshake",
        link.socket.handshake(context_.service.cluster()->membership().peers().accepting()));
    link.is_from_peer = true;
  }
  for (Duration timeout = kHandshakeTimeout;; timeout = kIdleTimeout) {
    auto reading = link.http.read_head(http::Parser::Expect::request);
    // A connection that holds a sandbox is idle on purpose.
    std::erase_if(link.holds, [](const auto& hold) { return !hold.has_sandbox(); });
    std::erase_if(link.holds_elsewhere, [](const auto& peer) { return !peer->socket.is_idle(); });
    const bool patient =
        access == Access::operator_only || !link.holds.empty() || !link.holds_elsewhere.empty();
    // A peer's connection carries the calls of many clients, and is none's in between.
    if (link.is_from_peer) link.slot.reset();
    std::optional<http::Head> head;
    auto error = co_await attempt(store_result(
        patient ? std::move(reading) : with_timeout(timeout, "a request", std::move(reading)), head));
    if (!head && (!error || error->code() == Code::timeout || error->code() == Code::unreachable)) co_return;

    if (link.is_from_peer) link.slot.emplace(context_.clients, link.socket.io().fd());
    Exchange exchange(link, std::move(head).value_or(http::Head{.keep_alive = false}));
    const ScopeExit finish([&, begun = SteadyClock::now()] { record(exchange, begun); });
    if (!error) error = co_await attempt(handle(exchange, access));
    if (error) co_await exchange.reply_error(*error);
    if (!exchange.can_go_on()) break;
  }
  co_await with_timeout(kHandshakeTimeout, "the client to read", link.socket.close());
}

Task<> Server::handle(Exchange& exchange, Access access) {
  if (access == Access::local_console) {
    if (!is_for_loopback(exchange.request()) && !context_.previews.value().target_of(exchange.request()))
      fail(Code::forbidden, "this port serves only the names localhost and 127.0.0.1, and previews");
    access = Access::by_key;
  }
  // A call that another host has passed on waits there.
  const bool may_wait = RoomQueue::is_asked_for(exchange.request()) &&
                        (access == Access::operator_only ||
                         (access == Access::by_key && !is_for_sandbox(exchange, e2b_) &&
                          !(context_.previews && context_.previews->target_of(exchange.request()))));
  if (!may_wait) co_return co_await route(exchange, access);
  authenticate(exchange, access);
  co_await room_queue_.serve_when_room(exchange, [&] { return route(exchange, access); });
}

Task<> Server::route(Exchange& exchange, Access access) {
  service::Cluster* cluster = context_.service.cluster();
  if (cluster == nullptr || access == Access::monitoring) co_return co_await serve_here(exchange, access);
  if (access == Access::peers) {
    const auto caller = exchange.request().headers.get(service::peer::kCallerHeader);
    access = caller == service::peer::kOperatorCaller ? Access::operator_only : Access::by_key;
    if (caller != service::peer::kClientCaller) exchange.connection().slot.reset();
    if (caller == service::peer::kHostCaller) co_return co_await dispatch(peer_routes_, exchange, [] {});
  }
  // Without a lease, this host may not have heard of a revocation.
  const std::string& target = exchange.request().target;
  const bool needs_lease = access == Access::operator_only ? !target.starts_with("/v1/daemon")
                                                           : !is_one_of(target, {"/healthz", "/readyz"}) ||
                                                                 is_for_sandbox(exchange, e2b_);
  if (needs_lease && !cluster->membership().has_lease())
    fail(exchange.connection().is_from_peer ? Code::not_ready : Code::unavailable,
         "the host {} has no lease, since it cannot reach the cluster's database",
         cluster->membership().options().name);
  const Routing routing{*cluster, access == Access::by_key ? e2b_ : nullptr,
                        [&] { authenticate(exchange, access); },
                        [&] { return serve_here(exchange, access); }};
  co_await route_in_cluster(exchange, routing);
}

Task<> Server::serve_here(Exchange& exchange, Access access) {
  if (access == Access::by_key) {
    if (e2b_ != nullptr && co_await e2b_->handle(exchange)) co_return;
    if (const auto target =
            context_.previews ? context_.previews->target_of(exchange.request()) : std::nullopt) {
      exchange.route = "preview";
      co_return co_await serve_preview(exchange, context_.service, *context_.previews, *target);
    }
    if (ConsolePages::is_asked_for(exchange.request())) co_return co_await console_.serve(exchange);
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
    exchange.caller.is_forwarded = exchange.connection().is_from_peer;
  } else if (const auto proof = session_proof_in(exchange.request()); proof && access == Access::by_key) {
    require_same_origin(exchange.request(), context_.console_url);
    const Actor holder = context_.service.sessions().authenticate(*proof, project);
    exchange.admit(holder, {holder.name, holder.credential()});
  } else if (access == Access::by_key) {
    const Actor holder =
        context_.service.keys().find_holder(service::bearer_key(headers.get("Authorization")));
    exchange.admit(holder, {holder.name});
    if (project && holder.is_operator())
      exchange.caller.project = context_.service.projects().get(std::string(*project)).name;
    if (project && project != exchange.caller.project)
      fail(Code::forbidden, "this key is for the project {}, and not for {}", quote(holder.project),
           quote(*project));
  }
}

// Of its target only the sandbox is logged, since the rest may hold a token.
void Server::record(Exchange& exchange, SteadyClock::time_point begun) const {
  context_.metrics.count_request(exchange.route, exchange.status(), SteadyClock::now() - begun);
  const auto& error = exchange.error();
  // An open console asks for news every few seconds.
  const bool is_routine = (!exchange.caller.session.empty() && exchange.request().method == "GET") ||
                          (exchange.connection().is_from_peer && exchange.caller.name.empty()) ||
                          std::ranges::any_of(monitoring_routes_, [&](const Route& route) {
                            return exchange.route == "GET " + route.pattern;
                          });
  const auto sandbox = exchange.path_parameters.find("id");
  const auto peer = SocketAddress::peer_of(exchange.connection().socket.io().fd());
  log(error && error->code() == Code::internal ? Level::error
      : is_routine && !error                   ? Level::debug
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
