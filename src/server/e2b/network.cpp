#include "server/e2b/network.h"

#include <algorithm>

namespace airlock::server::e2b {
namespace {

using policy::Cidr;
using policy::Rule;

constexpr size_t kMaxHeaders = 200;
constexpr size_t kMaxEntries = 1000;

bool is_address(std::string_view entry) {
  return policy::Address::try_parse(cut(entry, '/').before).has_value();
}

Rule rule_for(const Cidr& range) { return Rule::parse(range.str() + ":*"); }

Rule rule_for_domain(const std::string& domain) {
  if (!is_word(domain.starts_with("*.") ? domain.substr(2) : domain, ".-_") && domain != "*")
    fail(Code::invalid_request, "{} is not an address, a range or a domain", quote(domain));
  return Rule::parse(domain);
}

// What is left of a range without the holes.
void subtract(const Cidr& range, const std::vector<Cidr>& holes, policy::Rules& left) {
  const auto overlaps = [&](const Cidr& hole) { return hole.overlaps(range); };
  const auto covers = [&](const Cidr& hole) {
    return overlaps(hole) && hole.prefix_length() <= range.prefix_length();
  };
  if (std::ranges::any_of(holes, covers)) return;
  if (left.size() > 4 * kMaxEntries)
    fail(Code::invalid_request,
         "allowOut cuts too many holes into denyOut: list fewer addresses that lie inside the denied ranges");
  if (std::ranges::none_of(holes, overlaps)) return left.push_back(rule_for(range));
  for (const Cidr& half : range.halves()) subtract(half, holes, left);
}

std::vector<service::HeaderPart> parts_of(std::string_view value) {
  constexpr std::string_view kAnyReference = "${e2b.";
  constexpr std::string_view kSecret = "${e2b.secrets.";
  std::vector<service::HeaderPart> parts;
  for (size_t at = 0; (at = value.find(kAnyReference)) != std::string_view::npos;) {
    const auto [reference, rest] = cut(value.substr(at), '}');
    if (!reference.starts_with(kSecret) || !rest || reference == kSecret)
      fail(Code::invalid_request, "Airlock fills in only references of the form {}NAME}}", kSecret);
    parts.insert(parts.end(), {{.text = std::string(value.substr(0, at))},
                               {.secret = std::string(reference.substr(kSecret.size()))}});
    value = *rest;
  }
  parts.push_back({.text = std::string(value)});
  return parts;
}

}  // namespace

bool asks_for_nothing(const json::value& value) {
  return value.is_null() || value == json::array() || value == json::object();
}

policy::Spec policy_of(const NetworkBody& body, const std::function<bool(const Rule&)>& is_possible) {
  for (const auto& [name, value] : {std::pair("dnsServers", &body.dnsServers),
                                    {"egressProxy", &body.egressProxy},
                                    {"httpsPorts", &body.httpsPorts}}) {
    if (!asks_for_nothing(*value))
      fail(Code::invalid_request, "Airlock does not support the network setting {}", name);
  }
  if (body.exposeLocalhostPorts == false)
    fail(Code::invalid_request,
         "Airlock cannot hide the ports on a guest's loopback: set allowPublicTraffic to false");
  const auto allowed = body.allowOut.value_or(std::vector<std::string>());
  const auto denied = body.denyOut.value_or(std::vector<std::string>());
  if (allowed.size() + denied.size() > kMaxEntries)
    fail(Code::invalid_request, "allowOut and denyOut can have at most {} entries in all", kMaxEntries);

  const Cidr everything = Cidr::parse("0.0.0.0/0");
  std::vector<Cidr> denied_ranges;
  for (const auto& entry : denied) {
    if (!is_address(entry))
      fail(Code::invalid_request, "denyOut takes addresses and ranges, not {}", quote(entry));
    denied_ranges.push_back(Cidr::parse(entry));
  }
  const bool is_closed =
      body.allow_internet_access == false || std::ranges::count(denied_ranges, everything) > 0;

  policy::Spec spec;
  std::vector<Cidr> holes;
  for (const auto& entry : allowed) {
    if (!is_address(entry) && !is_closed)
      fail(Code::invalid_request,
           "a domain in allowOut needs 0.0.0.0/0 in denyOut, or all else would be allowed too");
    if (is_address(entry)) holes.push_back(Cidr::parse(entry));
    if (!is_address(entry) || holes.back() != everything)
      spec.allow.push_back({is_address(entry) ? rule_for(holes.back()) : rule_for_domain(entry)});
  }
  // E2B accepts these, and the guest reaches its own loopback anyway.
  std::erase_if(spec.allow, [](const auto& entry) { return entry.rule->is_for_loopback(); });
  if (is_closed && std::ranges::count(holes, everything) == 0) return spec;
  // The web by name, so that its requests are judged and logged, and all else by address.
  for (const Rule& rule : {Rule::parse("*"), rule_for(everything)}) {
    if (is_possible(rule)) spec.allow.push_back({rule});
  }
  for (const Cidr& range : denied_ranges) subtract(range, holes, spec.deny);
  return spec;
}

std::vector<service::HeaderRuleSpec> header_rules_of(const NetworkBody& body) {
  std::multimap<std::pair<bool, size_t>, service::HeaderRuleSpec> by_narrowness;
  for (const auto& [domain, rules] : body.rules.value_or(decltype(body.rules)::value_type())) {
    for (const auto& rule : rules) {
      for (const auto& [header, value] : rule.transform.value_or(Transform()).headers) {
        by_narrowness.insert(
            {{!domain.starts_with('*'), domain.size()}, {rule_for_domain(domain), header, parts_of(value)}});
        if (by_narrowness.size() > kMaxHeaders)
          fail(Code::invalid_request, "the rules can set at most {} headers in all", kMaxHeaders);
      }
    }
  }
  std::vector<service::HeaderRuleSpec> specs;
  for (auto& entry : by_narrowness) specs.push_back(std::move(entry.second));
  return specs;
}

}  // namespace airlock::server::e2b
