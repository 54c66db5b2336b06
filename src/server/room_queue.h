// Lets a create, a fork or a resume that has the parameter `wait_ms` wait for room. Each project has a queue,
// whose first call is tried again and again. That happens before a cluster's routing, so any host that gets
// room can take the call.
#pragma once

#include <list>

#include "server/http/exchange.h"

namespace airlock::server {

class RoomQueue {
 public:
  // By its method and target alone.
  static bool is_asked_for(const http::Head& request);

  // Runs `serve` until it finds room or the time is up. The caller must have been authenticated.
  Task<> serve_when_room(Exchange& exchange, std::function<Task<>()> serve);

 private:
  using Queue = std::list<const Exchange*>;

  Task<> wait_for_turn(const Queue& queue, const Exchange& exchange, SteadyClock::time_point deadline);
  Task<> wait_until_first(const Queue& queue, const Exchange& exchange);

  std::map<std::string, Queue> queues_;  // By project. None is empty.
  Condition one_left_;
};

}  // namespace airlock::server
