#include "daemon/server.h"

#include <spdlog/spdlog.h>

#include "base/sockets.h"
#include "daemon/keys.h"

namespace airlock::daemon {
namespace {

Task<> run_close_actions(Link& link) {
  for (const auto& action : link.on_close) co_await action();
}

}  // namespace

Task<> Server::accept_clients(Pollable listener, Access access) {
  for (;;) tasks_.spawn(serve_client(co_await accept_from(listener), access));
}

Task<> Server::serve_client(Fd socket, Access access) {
  Link link(std::move(socket));
  co_await finally(discard_result(attempt(serve_requests(link, access))), run_close_actions(link));
}

Task<> Server::serve_requests(Link& link, Access access) {
  for (bool more = true; more;) {
    auto reading = link.http.read_head(http::Parser::Expect::request);
    // A connection that holds a sandbox is idle on purpose.
    const bool patient = access == Access::operator_only || !link.on_close.empty();
    std::optional<http::Head> head;
    auto error = co_await attempt(store_result(
        patient ? std::move(reading) : with_timeout(2min, "a request", std::move(reading)), head));
    if (!head && (!error || error->code() == Code::timeout)) co_return;

    Exchange exchange(link, std::move(head).value_or(http::Head{.keep_alive = false}));
    if (!error) error = co_await attempt(handle(exchange, access));
    if (error && error->code() == Code::internal) {
      spdlog::error("{} {}: {}", printable(exchange.request().method),
                    printable(cut(exchange.request().target, '?').before), printable(error->what()));
    }
    if (error) co_await exchange.reply_error(*error);
    more = exchange.can_go_on();
  }
  co_await close_gently(link.socket);
}

Task<> Server::handle(Exchange& exchange, Access access) {
  if (access == Access::operator_only) {
    exchange.caller = {store::kDefaultProject, "operator", true};
  } else if (e2b_ != nullptr && co_await e2b_->handle(exchange)) {
    co_return;
  } else if (const auto target = previews_ ? previews_->target_of(exchange.request()) : std::nullopt) {
    co_return co_await serve_preview(exchange, service_, *previews_, *target);
  } else {
    const auto header = exchange.request().headers.get("Authorization").value_or("");
    exchange.caller = co_await offload([&] { return authenticate(catalog_, header); });
  }
  co_await dispatch(routes_, exchange);
}

}  // namespace airlock::daemon
