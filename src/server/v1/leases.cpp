// Sandboxes that go with their clients.
#include "model/validation.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

// Often enough that no proxy takes the stream for idle.
constexpr Duration kHeartbeat = 15s;

Task<> send_heartbeats(Exchange& exchange) {
  for (;;) {
    co_await exchange.write_line(to_json(api::LeaseEvent()));
    co_await sleep_for(kHeartbeat);
  }
}

Task<> wait_until_unleased(service::Sandbox& sandbox) {
  while (sandbox.record().lease_ms > 0 && !sandbox.is_removed()) co_await sandbox.wait_for_change();
}

Task<> hold_while_leased(Exchange& exchange, service::Sandbox& sandbox) {
  const auto hold = sandbox.lease().hold();
  co_await exchange.begin_lines();
  co_await race(send_heartbeats(exchange), wait_until_unleased(sandbox));
  co_await exchange.end_stream();
}

}  // namespace

void validate_lease(bool remove_on_disconnect, int64_t lease_ms) {
  validate_duration("lease_ms", lease_ms);
  if (remove_on_disconnect && lease_ms > 0)
    fail(Code::invalid_request, "give 'lease_ms' or 'remove_on_disconnect', not both");
}

void begin_lease(Exchange& exchange, service::Sandbox& sandbox, Duration grace) {
  if (sandbox.record().remove_on_disconnect)
    exchange.connection().holds.push_back(sandbox.lease().hold(grace));
  sandbox.lease().renew();
}

Task<> renew_lease(Context& context, Exchange& exchange) {
  co_await exchange.read_json<api::None>();
  const bool hold = query_of(exchange, api::kRenewLease).hold;
  const auto sandbox = co_await find_sandbox(context, exchange);
  if (sandbox->record().lease_ms == 0)
    fail(Code::wrong_state, "sandbox {} has no lease", sandbox->record().id);
  sandbox->lease().renew();
  co_await (hold ? exchange.while_connected(hold_while_leased(exchange, *sandbox))
                 : exchange.reply_no_content());
}

}  // namespace airlock::server::v1
