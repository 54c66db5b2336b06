// The routes for the hosts of a cluster.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

service::Cluster& cluster_of(const Context& context) {
  service::Cluster* cluster = context.service.cluster();
  if (cluster == nullptr)
    fail(Code::wrong_state, "this daemon is a single host: the setting database makes it one of a cluster");
  return *cluster;
}

}  // namespace

Task<> list_hosts(Context& context, Exchange& exchange) {
  service::Membership& membership = cluster_of(context).membership();
  co_await membership.refresh();
  api::List<api::Host> list;
  for (const HostStatus& host : membership.all())
    list.items.push_back({host.id,
                          host.name,
                          api::state_of(host),
                          host.id == membership.own_id(),
                          host.address,
                          host.version,
                          host.machine.engine,
                          host.is_lost ? 0 : host.guests,
                          host.max_guests,
                          host.available_memory_mib,
                          {host.joined_at},
                          {host.renewed_at}});
  co_await exchange.reply(200, to_json(list));
}

Task<> drain_host(Context& context, Exchange& exchange) {
  co_await exchange.read_json<api::None>();
  co_await exchange.reply(
      200, to_json(co_await cluster_of(context).drain(exchange.caller, exchange.path_parameters.at("host"))));
}

Task<> undrain_host(Context& context, Exchange& exchange) {
  co_await exchange.read_json<api::None>();
  co_await cluster_of(context).undrain(exchange.caller, exchange.path_parameters.at("host"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
