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
  struct Waiter {
    // Its latest try has lasted longer than a refusal takes, so it holds up nobody.
    bool has_found_room = false;
  };
  using Queue = std::list<const Waiter*>;

  // The first that has not found room. Null if there is none.
  const Waiter* next_in(const std::string& project) const;
  Task<> wait_for_turn(const std::string& project, const Waiter& waiter, SteadyClock::time_point deadline);
  Task<> wait_until_next(const std::string& project, const Waiter& waiter);
  Task<> let_others_pass(Waiter& waiter);

  std::map<std::string, Queue> queues_;  // By project. None is empty.
  Condition moved_;
};

}  // namespace airlock::server
