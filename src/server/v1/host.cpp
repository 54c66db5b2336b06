// The routes about the daemon itself.
#include "server/log.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

constexpr std::string_view kOpenApi =
#include "openapi.json.inc"
    ;

Task<> send_metrics(Context& context, Exchange& exchange, std::optional<std::string> project) {
  co_await exchange.reply(200, "text/plain; version=0.0.4; charset=utf-8",
                          co_await context.metrics.render(std::move(project)));
}

}  // namespace

Task<> describe_daemon(Context& context, Exchange& exchange) {
  const service::EngineInfo engine = co_await context.service.engine();
  api::Daemon view{AIRLOCK_VERSION,     engine.name,
                   engine.version,      isolation_of(engine.uses_kvm),
                   context.url,         exchange.caller.project,
                   exchange.caller.role};
  if (context.previews) view.preview_domain = context.previews->domain();
  co_await exchange.reply(200, to_json(view));
}

Task<> stop_daemon(Context& context, Exchange& exchange) {
  exchange.caller.require_on_host("stop a daemon");
  if ((co_await exchange.read_json<api::StopDaemon>()).suspend) {
    // Now, so that a failure reaches the caller, and again once no client can wake one.
    co_await shield(context.service.sandboxes().suspend_all(service::Registry::Leased::leave_running));
    context.suspends_at_stop = true;
  }
  context.stop_waiters.push_back(duplicate(exchange.connection().socket.io().fd()));
  co_await exchange.reply_no_content();
  context.stop_requested.set();
}

Task<> describe_api(Context&, Exchange& exchange) {
  return exchange.reply(200, "application/json", kOpenApi);
}

Task<> get_all_metrics(Context& context, Exchange& exchange) { return send_metrics(context, exchange, {}); }

Task<> get_metrics(Context& context, Exchange& exchange) {
  return send_metrics(context, exchange,
                      exchange.caller.is_operator() ? std::nullopt : std::optional(exchange.caller.project));
}

Task<> check_health(Context&, Exchange& exchange) { co_await exchange.reply(200, to_json(api::Health())); }

// Anyone may ask, so they get no details, and can have it checked only once a second.
Task<> check_readiness(Context& context, Exchange& exchange) {
  Context::Readiness& readiness = context.readiness;
  auto lock = co_await readiness.checking.lock();
  if (!readiness.checked_at || elapsed_since(*readiness.checked_at) > 1s) {
    const auto error = co_await attempt(context.service.require_ready());
    if (error && readiness.obstacle != error->code())
      log(Level::warning, "not ready", {{"error", error->what()}});
    readiness.obstacle = error ? std::optional(error->code()) : std::nullopt;
    readiness.checked_at = SteadyClock::now();
  }
  lock.reset();
  if (readiness.obstacle)
    fail(Code::not_ready, "no sandbox can be made ({}): the daemon's log says more",
         name_of(*readiness.obstacle));
  co_await exchange.reply(200, to_json(api::Health()));
}

}  // namespace airlock::server::v1
