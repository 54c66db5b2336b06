#include "server/cluster/peer_routes.h"

#include "service/cluster/peer_calls.h"

namespace airlock::server {
namespace {

namespace peer = service::peer;

Task<wire::Done> answer_peer(service::Service& service, peer::ApplyChanges) {
  co_await service.cluster()->heartbeat();
  co_return wire::Done{};
}

Task<wire::Done> answer_peer(service::Service& service, peer::ShipAuditRecords call) {
  co_await service.audit().ship(service.projects().get(call.project).name);
  co_return wire::Done{};
}

Task<std::vector<service::Waiting>> answer_peer(service::Service& service, peer::ListApprovals call) {
  co_return service.approvals().list(call.project);
}

Task<ResourceFigures> answer_peer(service::Service& service, peer::Measure call) {
  const auto sandbox = service.sandboxes().find_loaded(call.sandbox);
  co_return sandbox ? co_await sandbox->stats() : ResourceFigures();
}

Task<wire::Done> answer_peer(service::Service& service, peer::Wake call) {
  co_await service.cluster()->wake(call.sandbox, call.cause);
  co_return wire::Done{};
}

Task<wire::Done> answer_peer(service::Service& service, peer::RemoveSandbox call) {
  co_await service.cluster()->remove_own_sandbox({call.project, call.actor, Role::use}, call.sandbox);
  co_return wire::Done{};
}

Task<wire::Done> answer_peer(service::Service& service, peer::SaveVolume call) {
  co_await service.volumes().save_latest(call.project, call.volume, call.cause,
                                         service::Volumes::OtherHosts::refuse);
  co_return wire::Done{};
}

Task<api::Drained> answer_peer(service::Service& service, peer::Evacuate call) {
  api::Drained result;
  co_await shield(store_result(service.cluster()->evacuate(call.actor), result));
  co_return result;
}

// It ignores unknown fields, which a newer daemon may send.
template <class Call>
Task<> serve_peer_call(service::Service& service, Exchange& exchange) {
  auto call = decode<Call>(co_await exchange.read_whole_body());
  co_await exchange.reply(200, to_json(co_await answer_peer(service, std::move(call))));
}

template <class... Calls>
std::vector<Route> routes_for(service::Service& service) {
  return {Route{"POST", std::string(Calls::kPath), kNoKey,
                std::bind_front(serve_peer_call<Calls>, std::ref(service))}...};
}

}  // namespace

std::vector<Route> peer_routes(service::Service& service) {
  return routes_for<peer::ApplyChanges, peer::ShipAuditRecords, peer::ListApprovals, peer::Measure,
                    peer::Wake, peer::RemoveSandbox, peer::SaveVolume, peer::Evacuate>(service);
}

}  // namespace airlock::server
