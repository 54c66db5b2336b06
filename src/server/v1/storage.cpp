// The routes for the state folder as a whole.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {

Task<> describe_storage(Context& context, Exchange& exchange) {
  exchange.caller.require_on_host("measure a state folder");
  const auto items = co_await context.service.storage().measure_usage();
  const uint64_t free_bytes = co_await context.service.storage().free_bytes();
  co_await exchange.reply(200, to_json(api::Storage{items, free_bytes}));
}

Task<> prune_storage(Context& context, Exchange& exchange) {
  exchange.caller.require_on_host("prune a state folder");
  const auto body = co_await exchange.read_json<api::PruneStorage>();
  const auto removed = co_await context.service.storage().prune(body.all ? service::Pruning::all_caches
                                                                         : service::Pruning::unused);
  co_await exchange.reply(200, to_json(api::Pruned{removed}));
}

Task<> back_up(Context& context, Exchange& exchange) {
  exchange.caller.require_on_host("back up a state folder");
  co_await exchange.read_json<api::None>();
  size_t count = 0;
  std::vector<std::string> ids;
  const auto note = [&](const std::string& id) {
    // A reply's head has a limit. The daemon's log names them all.
    if (++count <= 100) ids.push_back(id);
    exchange.reply_headers.set("Airlock-Without-Memory", std::to_string(count));
    exchange.reply_headers.set("Airlock-Without-Memory-Ids", join(ids, ", "));
  };
  co_await exchange.while_connected(
      context.service.back_up(note, std::bind_front(send_piece, std::ref(exchange), "application/x-tar")));
  co_await exchange.end_stream();
}

}  // namespace airlock::server::v1
