#include "policy/policy.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"

namespace airlock::policy {

bool Policy::admits(const HostName& name) const {
  return std::ranges::any_of(allow, [&](const Rule& rule) { return rule.matches_name(name); });
}

bool Policy::admits(const HostName& name, uint16_t port) const {
  return std::ranges::any_of(
      allow, [&](const Rule& rule) { return rule.matches_name(name) && rule.matches_port(port); });
}

Verdict Policy::judge(const Request& request) const {
  for (const auto& rule : allow) {
    if (rule.matches(request)) return {.allowed = true, .rule = rule.str()};
  }
  std::string missing = request.host.str();
  if (request.port != 80 && request.port != 443) missing += fmt::format(":{}", request.port);
  if (admits(request.host, request.port)) {
    // As a rule, these paths would allow far more than this request.
    const auto& segments = request.path.segments();
    if (segments.empty() || join(segments, "").find('*') != std::string::npos) {
      return {.reason = "the rules for this host do not allow this method and path"};
    }
    // People paste this into a shell, so the guest's text must not be able to end the quotes.
    std::string path = request.path.str();
    replace_all(path, "'", "%27");
    missing = fmt::format("'{}{}{}'", is_word(request.method, "-") ? request.method + " " : "", missing,
                          printable(path));
  }
  return {.reason = "no rule allows this request; to allow it, create the sandbox with --allow " + missing};
}

bool any_matches(const Rules& rules, const Request& request) {
  return std::ranges::any_of(rules, [&](const Rule& rule) { return rule.matches(request); });
}

bool any_covers(const Rules& rules, const Rule& rule) {
  return std::ranges::any_of(rules, [&](const Rule& wider) { return wider.covers(rule); });
}

std::string describe(const Rules& rules) {
  std::vector<std::string> texts;
  for (const auto& rule : rules) texts.push_back("'" + rule.str() + "'");
  return join(texts, ", ");
}

}  // namespace airlock::policy
