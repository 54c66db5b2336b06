#include "server/http/router.h"

#include <algorithm>

#include "net/url.h"

namespace airlock::server {
namespace {

std::string decode_part(std::string_view text) {
  auto decoded = percent_decode(text);
  if (!decoded) fail(Code::invalid_request, "{} has a bad percent escape", quote(text));
  return std::move(*decoded);
}

std::optional<StringMap> match(std::string_view pattern, std::string_view path) {
  const auto expected = split(pattern, '/');
  const auto actual = split(path, '/');
  if (expected.size() != actual.size()) return std::nullopt;
  StringMap parameters;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i].starts_with('{') && !actual[i].empty()) {
      parameters.emplace(expected[i].substr(1, expected[i].size() - 2), decode_part(actual[i]));
    } else if (expected[i] != actual[i]) {
      return std::nullopt;
    }
  }
  return parameters;
}

}  // namespace

std::function<Task<>(Exchange&)> with_record(service::AuditLogs& logs, Audited audited,
                                             std::function<Task<>(Exchange&)> handler) {
  return [&logs, audited = std::move(audited), handler = std::move(handler)](Exchange& exchange) {
    exchange.call_record.expect(logs, audited);
    return handler(exchange);
  };
}

void read_query(Exchange& exchange, const std::vector<std::string>& known) {
  exchange.query.clear();
  for (const auto& [name, value] : parse_query(cut(exchange.request().target, '?').after.value_or(""))) {
    if (std::ranges::count(known, name) == 0) {
      fail(Code::invalid_request, "unknown parameter {}; this route takes {}", quote(name),
           known.empty() ? "none" : join(known, ", "));
    }
    exchange.query.emplace(name, value);
  }
}

Task<> dispatch(const std::vector<Route>& routes, Exchange& exchange, std::function<void()> authenticate) {
  const std::string_view path = cut(exchange.request().target, '?').before;
  std::vector<std::string> other_methods;
  for (const Route& route : routes) {
    auto parameters = match(route.pattern, path);
    if (!parameters) continue;
    if (route.method != exchange.request().method) {
      other_methods.push_back(route.method);
      continue;
    }
    exchange.route = route.method + " " + route.pattern;
    if (route.needs) {
      authenticate();
      exchange.caller.require(*route.needs, "do this");
    }
    exchange.path_parameters = std::move(*parameters);
    read_query(exchange, route.parameters);
    co_return co_await route.handler(exchange);
  }
  authenticate();
  if (other_methods.empty())
    fail(Code::route_not_found, "there is no route {}: /openapi.json lists them", quote(path));
  fail(Code::method_not_allowed, "{} takes only {}", quote(path), join(other_methods, ", "));
}

}  // namespace airlock::server
