// The routes for the state folder as a whole.
#include "store/storage.h"

#include "daemon/v1/handlers.h"
#include "image/usage.h"
#include "sandbox/backup.h"

namespace airlock::daemon::v1 {
namespace {

struct PruneBody {
  bool all = false;
};
BOOST_DESCRIBE_STRUCT(PruneBody, (), (all))

}  // namespace

Task<> describe_storage(Api& api, Exchange& exchange) {
  co_await exchange.reply(200, co_await offload([&] {
                            return json::object{
                                {"items", to_json(image::measure_usage(api.host, api.service.templates()))},
                                {"free_bytes", store::free_bytes(api.host.layout)}};
                          }));
}

Task<> prune_storage(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<PruneBody>();
  if (body.all) co_await api.service.pool().drain();
  const auto removed = co_await offload([&] {
    return image::prune(api.host, api.service.templates(),
                        body.all ? image::Pruning::all_caches : image::Pruning::unused);
  });
  co_await exchange.reply(200, json::object{{"items", to_json(removed)}});
}

Task<> back_up(Api& api, Exchange& exchange) {
  co_await exchange.read_json<NoBody>();
  size_t count = 0;
  std::vector<std::string> ids;
  const auto note = [&](const std::string& id) {
    // A reply's head has a limit. The daemon's log names them all.
    if (++count <= 100) ids.push_back(id);
    exchange.reply_headers.set("Airlock-Without-Memory", std::to_string(count));
    exchange.reply_headers.set("Airlock-Without-Memory-Ids", join(ids, ", "));
  };
  co_await exchange.while_connected(sandbox::write_backup(
      api.host, api.service, note, std::bind_front(send_piece, std::ref(exchange), "application/x-tar")));
  co_await exchange.end_stream();
}

}  // namespace airlock::daemon::v1
