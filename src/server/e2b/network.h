// From E2B's network settings, where all is allowed that is not denied and an allow beats a deny, to a
// policy, where both are the other way round. There is no I/O here.
#pragma once

#include "service/secrets/header_rules.h"

namespace airlock::server::e2b {

struct Transform {
  StringMap headers;
};
BOOST_DESCRIBE_STRUCT(Transform, (), (headers))

struct NetworkRule {
  std::optional<Transform> transform;
};
BOOST_DESCRIBE_STRUCT(NetworkRule, (), (transform))

struct NetworkBody {
  std::optional<std::vector<std::string>> allowOut, denyOut;
  std::optional<std::map<std::string, std::vector<NetworkRule>>> rules;
  std::optional<bool> allow_internet_access;
  // Only when a sandbox is made.
  std::optional<bool> allowPublicTraffic;
  std::optional<std::string> maskRequestHost;
  // These are refused, unless they ask for nothing.
  std::optional<bool> exposeLocalhostPorts;
  json::value dnsServers, egressProxy, httpsPorts;
};
BOOST_DESCRIBE_STRUCT(NetworkBody, (),
                      (allowOut, denyOut, rules, allow_internet_access, allowPublicTraffic, maskRequestHost,
                       exposeLocalhostPorts, dnsServers, egressProxy, httpsPorts))

// Both throw invalid_request. `is_possible` says which parts of "the whole internet" this host can give.
policy::Spec policy_of(const NetworkBody& body, const std::function<bool(const policy::Rule&)>& is_possible);
// Those for the wider names come first, so that the others override them.
std::vector<service::HeaderRuleSpec> header_rules_of(const NetworkBody& body);

// Null, an empty list and an empty object.
bool asks_for_nothing(const json::value& value);

}  // namespace airlock::server::e2b
