#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

Task<json::object> measure(service::Sandbox& sandbox) {
  const json::value figures = to_json(co_await sandbox.stats());
  const SandboxRecord& record = sandbox.record();
  json::object view{{"id", record.id},
                    {"name", to_json(record.name)},
                    {"state", name_of(sandbox.visible_state())},
                    {"time", format_time(now_ms())},
                    {"cpus", record.cpus},
                    {"memory_mib", record.memory_mib},
                    {"disk_mib", record.disk_mib}};
  view.insert(figures.as_object().begin(), figures.as_object().end());
  co_return view;
}

}  // namespace

Task<> get_stats(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await exchange.reply(200, co_await measure(*sandbox));
}

Task<> list_stats(Api& api, Exchange& exchange) {
  const auto listed =
      co_await api.service.sandboxes().list(exchange.caller.project, {}, page_request(exchange));
  Page<json::object> page{std::vector<json::object>(listed.items.size()), listed.next};
  // Side by side, so that many which do not answer take no longer than one.
  TaskGroup measurements(co_await this_executor);
  for (size_t i = 0; i < listed.items.size(); ++i)
    measurements.spawn(store_result(measure(*listed.items[i].sandbox), page.items[i]));
  co_await measurements.run_with(measurements.drain());
  if (std::ranges::any_of(page.items, &json::object::empty))
    fail(Code::internal, "a sandbox could not be measured: the daemon's log says why");

  co_await exchange.reply(200, page_view(page, std::identity()));
}

}  // namespace airlock::server::v1
