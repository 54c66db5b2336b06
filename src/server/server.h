// Accepts connections, learns who is calling, and runs each request through the routes, or passes it to a
// preview, the console's pages or E2B's API.
#pragma once

#include "server/console/pages.h"
#include "server/e2b/adapter.h"
#include "server/http/tls_identity.h"
#include "server/room_queue.h"
#include "server/v1/routes.h"

namespace airlock::server {

class Server {
 public:
  // A Unix socket's clients are the operator. Those of the API's port need a key or a session, and those of
  // the metrics' port can see only metrics and health. Peers are the cluster's other daemons, which say for
  // whom they call. The console's own port takes the place of the API's, if there is none.
  enum class Access : uint8_t { operator_only, by_key, monitoring, peers, local_console };

  // `e2b` is null without a port for the API, and `tls` is null unless that port has it.
  Server(Executor executor, v1::Context& context, const ConsolePages& console, e2b::Adapter* e2b,
         TlsIdentity* tls);

  void listen(Fd listener, Access access) {
    tasks_.spawn(accept_clients(Pollable(std::move(listener)), access));
  }
  // Cuts off all clients, and waits for the changes that they began.
  Task<> stop() { return tasks_.stop(); }

 private:
  std::string local_origin();
  Task<> accept_clients(Pollable listener, Access access);
  Task<> serve_client(Fd socket, Access access);
  Task<> serve_requests(ClientConnection& link, Access access);
  Task<> handle(Exchange& exchange, Access access);
  Task<> route(Exchange& exchange, Access access);
  Task<> serve_here(Exchange& exchange, Access access);
  void authenticate(Exchange& exchange, Access access) const;
  void record(Exchange& exchange, SteadyClock::time_point begun) const;

  v1::Context& context_;
  std::vector<Route> routes_;
  std::vector<Route> monitoring_routes_;
  std::vector<Route> peer_routes_;
  const ConsolePages& console_;
  std::optional<uint16_t> console_port_;
  e2b::Adapter* e2b_;
  TlsIdentity* tls_;
  RoomQueue room_queue_;
  TaskGroup tasks_;
};

}  // namespace airlock::server
