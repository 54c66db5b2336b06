#include "gateway/gateway.h"

#include <algorithm>

#include <linux/netfilter_ipv4.h>

#include "base/os/sockets.h"
#include "base/os/swap.h"
#include "gateway/dns/dns_server.h"
#include "gateway/flow.h"
#include "gateway/session.h"
#include "jail/seccomp.h"

namespace airlock::gateway {
namespace {

// Past this, new connections wait in the kernel's queue.
constexpr size_t kMaxConnections = 4096;

sockaddr_in original_destination(int socket) {
  sockaddr_in target{};
  socklen_t size = sizeof target;
  check(::getsockopt(socket, SOL_IP, SO_ORIGINAL_DST, &target, &size), "read the destination");
  return target;
}

// Ends when the shim hangs up.
Task<> follow_settings(Context& context, Event& configured) {
  wire::Channel channel{Fd(wire::kGatewaySettingsFd)};
  for (wire::Call call; !co_await attempt(store_result(channel.receive_call(), call)); call = {}) {
    if (call.is<wire::ListFeatures>()) {
      co_await channel.send(wire::Features::of_this_program());
      continue;
    }
    co_await apply_settings(context, call.as<wire::Configure>());
    configured.set();
    co_await channel.send(wire::Done{});
  }
}

Task<> accept_connections(Fd socket, Context& context, TaskGroup& connections,
                          Task<> (*serve)(Fd, Context&)) {
  Pollable listener(std::move(socket));
  for (;;) {
    co_await connections.drain(kMaxConnections);
    co_await context.uplink.catch_up();
    connections.spawn(serve(co_await accept_from(listener), context));
  }
}

Task<> serve_guest(Context& context, Event& configured, TaskGroup& connections) {
  co_await configured.wait();
  co_await both(both(accept_connections(Fd(wire::kGatewayWebFd), context, connections, serve_connection),
                     accept_connections(Fd(wire::kGatewayDnsTcpFd), context, connections, serve_dns_stream)),
                serve_dns_datagrams(Fd(wire::kGatewayDnsUdpFd), context));
}

Task<> serve_until_dismissed(Context& context) {
  Event configured;
  TaskGroup connections(co_await this_executor);
  co_await connections.run_with(discard_result(
      race(follow_settings(context, configured), serve_guest(context, configured, connections))));
  // All that was under way has now left its record.
  co_await context.uplink.flush();
}

}  // namespace

Task<> apply_settings(Context& context, wire::Configure settings) {
  context.certificates.set_authority(settings.ca_certificate, settings.ca_key);
  context.rulebook = std::move(settings.rulebook);
  context.keyring.replace(std::move(settings.credentials));
  context.has_token_budget = settings.has_token_budget;
  if (settings.has_guessed_at_token) context.keyring.suspicion.has_seen_overlap = true;
  const bool had_traffic = !context.flows.empty();
  co_await Flow::review_all(context);
  context.origins.close_idle(0s);
  // So that the connections which have just been given up are closed before the shim hears.
  if (had_traffic) co_await sleep_for(5ms);
}

Task<> run() {
  Context context(Fd(wire::kGatewayUplinkFd), Fd(wire::kGatewayRootsFd), co_await this_executor);
  context.destination_of = original_destination;
  lock_memory_if_unlimited();
  jail::confine_to_open_sockets();
  co_await race(serve_until_dismissed(context), both(context.uplink.run(), context.origins.run()));
}

}  // namespace airlock::gateway
