// Accepts connections and runs their requests through the routes, or passes them to a preview or to E2B's
// API.
#pragma once

#include "daemon/e2b/adapter.h"
#include "daemon/preview.h"
#include "daemon/router.h"
#include "store/catalog.h"

namespace airlock::daemon {

class Server {
 public:
  // A Unix socket's clients are the operator; a TCP socket's need a key.
  enum class Access : uint8_t { operator_only, by_key };

  Server(Executor executor, std::vector<Route> routes, store::Catalog& catalog, sandbox::Service& service,
         std::optional<PreviewBase> previews, e2b::Adapter* e2b)
      : routes_(std::move(routes)),
        catalog_(catalog),
        service_(service),
        previews_(std::move(previews)),
        e2b_(e2b),
        tasks_(std::move(executor)) {}

  void listen(Fd listener, Access access) {
    tasks_.spawn(accept_clients(Pollable(std::move(listener)), access));
  }
  // Cuts off all clients, and waits for the changes that they began.
  Task<> stop() { return tasks_.stop(); }

 private:
  Task<> accept_clients(Pollable listener, Access access);
  Task<> serve_client(Fd socket, Access access);
  Task<> serve_requests(Link& link, Access access);
  Task<> handle(Exchange& exchange, Access access);

  std::vector<Route> routes_;
  store::Catalog& catalog_;
  sandbox::Service& service_;
  std::optional<PreviewBase> previews_;
  e2b::Adapter* e2b_;  // Null without a TCP listener.
  TaskGroup tasks_;
};

}  // namespace airlock::daemon
