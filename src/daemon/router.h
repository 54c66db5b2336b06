#pragma once

#include "daemon/exchange.h"

namespace airlock::daemon {

struct Route {
  std::string method;
  std::string pattern;  // Such as /v1/sandboxes/{id}.
  std::function<Task<>(Exchange&)> handler;
  std::vector<std::string> parameters;  // Of the query. Any other is refused.
  bool operator_only = false;
};

// Fills in the exchange's query. Throws if it has a parameter that is not known.
void read_query(Exchange& exchange, const std::vector<std::string>& known);
// Fills in the exchange's parameters and runs its handler. Throws if no route takes it.
Task<> dispatch(const std::vector<Route>& routes, Exchange& exchange);

}  // namespace airlock::daemon
