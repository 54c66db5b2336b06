#include "gateway/tunnel.h"

#include "gateway/flow.h"

namespace airlock::gateway {
namespace {

Task<> join(Context& context, Flow& flow, MaybeTlsStream& guest, policy::Destination destination,
            Recording& record) {
  co_await authorize_connection(flow, guest);
  record.note_begun();
  auto dialled = co_await context.uplink.dial({.destination = std::move(destination)});
  MaybeTlsStream origin(std::move(dialled.socket));
  // Each side must be able to tell an abort from the end.
  ScopeExit abort([&] { origin.reset(); });
  flow.set_resolved_destination(dialled.destination);
  co_await authorize_connection(flow, guest);
  co_await flow.begin();
  http::Connection near(guest);
  http::Connection far(origin);
  co_await http::splice(near, far);
  abort.dismiss();
}

}  // namespace

Task<> authorize_connection(Flow& flow, MaybeTlsStream& guest) {
  while (flow.needs_approval()) {
    if (!co_await race(flow.seek_approval({}), wait_for_hangup(guest.io())))
      fail(Code::forbidden, "the guest gave up waiting for an approval");
  }
}

Task<> serve_tunnel(Context& context, MaybeTlsStream& guest, policy::Destination destination,
                    Recording& record) {
  record->host = destination.host_text();
  record->protocol = name_of(destination.protocol);
  record->tls = destination.protocol == policy::Protocol::tls;
  ScopeExit abort([&] { guest.reset(); });
  Flow flow(context, destination, nullptr, record);
  co_await flow.guard(join(context, flow, guest, destination, record));
  abort.dismiss();
}

}  // namespace airlock::gateway
