#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

Task<api::Stats> measure(Context& context, const service::Sandbox& sandbox) {
  const ResourceFigures figures =
      co_await (sandbox.is_owned() ? sandbox.stats() : context.service.cluster()->measure(sandbox.record()));
  const TokenUsage tokens = co_await sandbox.token_usage();
  const SandboxRecord& record = sandbox.record();
  co_return api::Stats{figures,    record.id,   record.name,       sandbox.visible_state(),
                       {now_ms()}, record.cpus, record.memory_mib, record.disk_mib,
                       tokens};
}

api::UsageRecord usage_view(const StoredUsageRecord& usage) {
  return {usage.totals,        usage.sandbox,      usage.name,         usage.labels,
          usage.template_name, {usage.created_at}, {usage.updated_at}, api::Time::of(usage.removed_at)};
}

}  // namespace

Task<> get_stats(Context& context, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await exchange.reply(200, to_json(co_await measure(context, *sandbox)));
}

Task<> list_stats(Context& context, Exchange& exchange) {
  const auto listed =
      co_await context.service.sandboxes().list(exchange.caller.project, {}, page_request(exchange));
  Page<api::Stats> page{std::vector<api::Stats>(listed.items.size()), listed.next};
  // Side by side, so that many which do not answer take no longer than one.
  TaskGroup measurements(co_await this_executor);
  for (size_t i = 0; i < listed.items.size(); ++i)
    measurements.spawn(store_result(measure(context, *listed.items[i].sandbox), page.items[i]));
  co_await measurements.run_with(measurements.drain());
  if (std::ranges::any_of(page.items, &std::string::empty, &api::Stats::id))
    fail(Code::internal, "a sandbox could not be measured: the daemon's log says why");

  co_await exchange.reply(200, page_view(page, std::identity()));
}

Task<> list_usage(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kListUsage);
  const UsageFilter filter{parse_labels(query.label), query.since ? parse_since(*query.since) : 0,
                           query.sandbox};
  const auto page =
      co_await context.service.list_usage(exchange.caller.project, filter, page_request(exchange));
  co_await exchange.reply(200, page_view(page, usage_view));
}

}  // namespace airlock::server::v1
