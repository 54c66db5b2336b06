#include "gateway/gateway.h"

#include "base/sockets.h"
#include "gateway/dns_server.h"
#include "gateway/session.h"
#include "jail/seccomp.h"

namespace airlock::gateway {
namespace {

// Past this, new connections wait in the kernel's queue.
constexpr size_t kMaxConnections = 4096;

Task<> follow_settings(Context& context, Event& configured) {
  wire::Channel channel{Fd(wire::kGatewaySettingsFd)};
  for (;;) {
    auto settings = (co_await channel.receive_call()).as<wire::Configure>();
    context.certificates.set_authority(settings.ca_certificate, settings.ca_key);
    context.policy = std::move(settings.policy);
    context.credentials = std::move(settings.credentials);
    configured.set();
    co_await channel.send(wire::Done{});
  }
}

Task<> accept_connections(Fd socket, Context& context, TaskGroup& connections,
                          Task<> (*serve)(Fd, Context&)) {
  Pollable listener(std::move(socket));
  for (;;) {
    co_await connections.drain(kMaxConnections);
    connections.spawn(serve(co_await accept_from(listener), context));
  }
}

Task<> serve_guest(Context& context, Event& configured, TaskGroup& connections) {
  co_await configured.wait();
  co_await both(both(accept_connections(Fd(wire::kGatewayWebFd), context, connections, serve_web),
                     accept_connections(Fd(wire::kGatewayDnsTcpFd), context, connections, serve_dns_stream)),
                serve_dns_datagrams(Fd(wire::kGatewayDnsUdpFd), context));
}

}  // namespace

Task<> run() {
  Context context{Uplink(Fd(wire::kGatewayUplinkFd)), Certificates(Fd(wire::kGatewayRootsFd))};
  jail::confine_to_open_sockets();

  Event configured;
  TaskGroup connections(co_await this_executor);
  co_await connections.run_with(both(both(context.uplink.run(), follow_settings(context, configured)),
                                     serve_guest(context, configured, connections)));
}

}  // namespace airlock::gateway
