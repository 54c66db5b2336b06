#include "server/e2b/newer_fields.h"

#include "server/e2b/network.h"

namespace airlock::server::e2b {
namespace {

bool may_restrict(std::string_view name) {
  return contains_any(to_lower(name), {"access",  "allow",    "auth",   "block",   "credential", "deny",
                                       "disable", "dns",      "egress", "encrypt", "expir",      "firewall",
                                       "ingress", "internet", "isolat", "network", "permission", "policy",
                                       "port",    "private",  "proxy",  "public",  "readonly",   "restrict",
                                       "role",    "secret",   "secur",  "token",   "traffic"});
}

}  // namespace

std::vector<std::string> drop_harmless_fields(json::value& body, const json::object& known) {
  std::vector<std::string> names;
  if (!body.is_object()) return names;
  for (const auto& [name, value] : body.get_object()) {
    if (!known.contains(name) && (asks_for_nothing(value) || !may_restrict(name))) names.emplace_back(name);
  }
  for (const auto& name : names) body.get_object().erase(name);
  return names;
}

}  // namespace airlock::server::e2b
