#pragma once

#include "server/http/exchange.h"

namespace airlock::server {

struct Route {
  std::string method;
  std::string pattern;  // Such as /v1/sandboxes/{id}.
  std::optional<Role> needs;
  std::function<Task<>(Exchange&)> handler;
  std::vector<std::string> parameters;  // Of the query. Any other is refused.
};

// What a route needs.
inline constexpr std::nullopt_t kNoKey = std::nullopt;
inline constexpr Role kRead = Role::read, kUse = Role::use, kAdmin = Role::admin, kOperator = Role::operator_;

// Has each call of `handler` leave an audit record.
std::function<Task<>(Exchange&)> with_record(service::AuditLogs& logs, Audited audited,
                                             std::function<Task<>(Exchange&)> handler);

// Fills in the exchange's query. Throws if it has a parameter that is not known.
void read_query(Exchange& exchange, const std::vector<std::string>& known);
// Fills in the exchange's parameters and runs its handler. Throws if no route takes it. `authenticate` sets
// the caller or throws, and comes first unless the route needs no key.
Task<> dispatch(const std::vector<Route>& routes, Exchange& exchange, std::function<void()> authenticate);

}  // namespace airlock::server
