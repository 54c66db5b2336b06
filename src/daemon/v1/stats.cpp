#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {
namespace {

Task<json::object> measure(sandbox::Sandbox& sandbox) {
  const json::value figures = to_json(co_await sandbox.stats());
  const store::SandboxRecord& record = sandbox.record();
  json::object view{{"id", record.id},
                    {"name", to_json(record.name)},
                    {"state", name_of(record.state)},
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
  const auto records = co_await api.service.list(exchange.caller.project, {}, page_request(exchange));
  store::Page<json::object> page{.next = records.next};
  for (const auto& record : records.items) {
    if (const auto sandbox = api.service.find_by_id(record.id))
      page.items.push_back(co_await measure(*sandbox));
  }
  co_await exchange.reply(200, page_view(page, std::identity()));
}

}  // namespace airlock::daemon::v1
