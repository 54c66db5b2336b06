// The routes about the daemon itself.
#include "server/log.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

constexpr std::string_view kOpenApi =
#include "openapi.json.inc"
    ;

struct StopBody {
  bool suspend = false;
};
BOOST_DESCRIBE_STRUCT(StopBody, (), (suspend))

Task<> send_metrics(Api& api, Exchange& exchange, std::optional<std::string> project) {
  co_await exchange.reply(200, "text/plain; version=0.0.4; charset=utf-8",
                          co_await api.metrics.render(std::move(project)));
}

}  // namespace

Task<> describe_daemon(Api& api, Exchange& exchange) {
  const service::EngineInfo engine = co_await api.service.engine();
  co_await exchange.reply(
      200, json::object{{"version", AIRLOCK_VERSION},
                        {"engine", engine.name},
                        {"engine_version", engine.version},
                        {"isolation", isolation_name(engine.uses_kvm)},
                        {"url", to_json(api.url)},
                        {"project", exchange.caller.project},
                        {"role", name_of(exchange.caller.role)},
                        {"preview_domain", api.previews ? json::value(api.previews->domain()) : nullptr}});
}

Task<> stop_daemon(Api& api, Exchange& exchange) {
  if ((co_await exchange.read_json<StopBody>()).suspend) {
    // Now, so that a failure reaches the caller, and again once no client can wake one.
    co_await shield(api.service.sandboxes().suspend_all(service::Registry::Leased::leave_running));
    api.suspends_at_stop = true;
  }
  api.stop_waiters.push_back(duplicate(exchange.link().socket.io().fd()));
  co_await exchange.reply_no_content();
  api.stop_requested.set();
}

Task<> describe_api(Api&, Exchange& exchange) { return exchange.reply(200, "application/json", kOpenApi); }

Task<> get_all_metrics(Api& api, Exchange& exchange) { return send_metrics(api, exchange, {}); }

Task<> get_metrics(Api& api, Exchange& exchange) {
  return send_metrics(api, exchange,
                      exchange.caller.is_operator() ? std::nullopt : std::optional(exchange.caller.project));
}

Task<> check_health(Api&, Exchange& exchange) {
  co_await exchange.reply(200, json::object{{"status", "ok"}});
}

// Anyone may ask, so they get no details, and can have it checked only once a second.
Task<> check_readiness(Api& api, Exchange& exchange) {
  Api::Readiness& readiness = api.readiness;
  auto lock = co_await readiness.checking.lock();
  if (!readiness.checked_at || elapsed_since(*readiness.checked_at) > 1s) {
    const auto error = co_await attempt(api.service.require_ready());
    if (error && readiness.obstacle != error->code())
      log(Level::warning, "not ready", {{"error", error->what()}});
    readiness.obstacle = error ? std::optional(error->code()) : std::nullopt;
    readiness.checked_at = SteadyClock::now();
  }
  lock.reset();
  if (readiness.obstacle)
    fail(Code::not_ready, "no sandbox can be made ({}): the daemon's log says more",
         name_of(*readiness.obstacle));
  co_await exchange.reply(200, json::object{{"status", "ok"}});
}

}  // namespace airlock::server::v1
