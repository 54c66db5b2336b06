#include "policy/suggestion.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::policy {
namespace {

using Node = Suggestion::Node;
using Traffic = Suggestion::Traffic;

// A folder with more names than this is taken to hold data, and is allowed as a whole.
constexpr size_t kMostChildren = 4;
constexpr size_t kDeepestPath = 8;
constexpr std::string_view kRefused = "was refused";

bool has_refusal(const Node& node) {
  return node.refused ||
         std::ranges::any_of(node.children, [](const auto& child) { return has_refusal(child.second); });
}

void collapse(Node& node) { node = {.subtree = true, .refused = has_refusal(node)}; }

void insert(Node& node, std::span<const std::string> path, size_t depth, bool refused) {
  if (!node.subtree && !path.empty()) {
    // No rule can name an empty segment, or one with a '*'.
    const bool literal = !path[0].empty() && path[0].find('*') == std::string::npos;
    const bool has_room = node.children.contains(path[0]) || node.children.size() < kMostChildren;
    if (literal && has_room && depth < kDeepestPath)
      return insert(node.children[path[0]], path.subspan(1), depth + 1, refused);
    collapse(node);
  }
  node.exact = true;
  node.refused = node.refused || refused;
}

struct Use {
  std::vector<std::string> methods;
  bool refused = false;
};

void gather(const Node& node, const std::string& path, const std::string& method,
            std::map<std::string, Use>& uses) {
  if (node.subtree || node.exact) {
    Use& use = uses[path + (node.subtree ? "/**" : "/.")];
    use.methods.push_back(method);
    use.refused = use.refused || node.refused;
  }
  for (const auto& [name, child] : node.children)
    gather(child, path + "/" + percent_encode(name), method, uses);
}

Rules rules_for(const Traffic& traffic, Remarks& remarks) {
  Rules rules;
  for (const auto& [place, methods] : traffic) {
    std::map<std::string, Use> uses;
    for (const auto& [method, root] : methods) gather(root, place, method, uses);
    for (const auto& [pattern, use] : uses) {
      rules.push_back(Rule::parse(join(use.methods, ",") + " " + pattern));
      if (use.refused) remarks[rules.back().str()] = kRefused;
    }
  }
  return rules;
}

}  // namespace

void Suggestion::add(const Request& request, bool refused, const std::vector<std::string>& secrets) {
  reached_.insert(request.host.str());
  const auto is_denied = [&](const Rule& rule) { return rule.restricts(request.destination(), &request); };
  if (!is_word(request.method, "-") || request.destination().is_host_loopback() ||
      std::ranges::any_of(current_.deny, is_denied))
    return;
  const auto add_to = [&](Traffic& traffic) {
    insert(traffic[fmt::format("{}:{}", request.host.str(), request.port)][request.method],
           request.path.segments(), 0, refused);
  };
  if (secrets.empty()) add_to(all_);
  for (const auto& secret : secrets) add_to(by_secret_[secret]);
}

void Suggestion::add_tunnel(const Destination& destination, bool refused) {
  reached_.insert(destination.host_text());
  if (destination.is_host_loopback() ||
      std::ranges::any_of(current_.deny, [&](const Rule& rule) { return rule.restricts(destination); }))
    return;
  whole_rules_[Rule::for_all_of(destination).str()] |= refused;
}

void Suggestion::add_refused_lookup(const HostName& name) { looked_up_.insert(name.str()); }

Spec Suggestion::spec(const std::map<std::string, Rules>& scopes, Remarks& remarks) const {
  Spec spec{.ask = current_.ask,
            .deny = current_.deny,
            .approved = current_.approved,
            .ask_timeout_ms = current_.ask_timeout_ms,
            .host_ports = current_.host_ports};
  // A preset also points the guest's tools at their mirrors.
  std::ranges::copy_if(current_.allow, std::back_inserter(spec.allow),
                       [](const Entry& entry) { return !entry.rule; });
  for (const Rule& rule : rules_for(all_, remarks)) spec.allow.push_back({rule});
  for (const auto& [rule, refused] : whole_rules_) {
    spec.allow.push_back({Rule::parse(rule)});
    if (refused) remarks[rule] = kRefused;
  }
  for (BindingSpec binding : current_.secrets) {
    if (kept_secrets_.contains(binding.name)) {
      spec.secrets.push_back(std::move(binding));
      continue;
    }
    if (!by_secret_.contains(binding.name) || !scopes.contains(binding.name)) continue;
    const Rules& scope = binding.rules.empty() ? scopes.at(binding.name) : binding.rules;
    const Rules used = rules_for(by_secret_.at(binding.name), remarks);
    if (std::ranges::all_of(used, [&](const Rule& rule) { return any_covers(scope, rule); }))
      binding.rules = used;
    spec.secrets.push_back(std::move(binding));
  }
  return spec;
}

std::vector<std::string> Suggestion::unexplained_names() const {
  std::vector<std::string> names;
  std::ranges::set_difference(looked_up_, reached_, std::back_inserter(names));
  return names;
}

}  // namespace airlock::policy
