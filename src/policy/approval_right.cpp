#include "policy/approval_right.h"

#include <algorithm>
#include <functional>

#include "base/error.h"

namespace airlock::policy {
namespace {

bool has_rule(const Rules& rules, const Rule& rule) { return std::ranges::count(rules, rule) > 0; }

// A tunnel's requests are not read, so no rule for a method or a path can hold them. Any host may be in a
// range, or have another name.
bool could_bypass(const Rule& allowing, const Rule& asking) {
  if (allowing.protocol() == Protocol::http) return false;
  const auto host = allowing.exact_host();
  const auto port = allowing.port();
  return !host || !port || asking.is_range() || asking.matches_name(*host) || asking.matches_port(*port);
}

[[noreturn]] void refuse_release(const Rule& rule, std::string_view effect) {
  fail(Code::forbidden, "the rule '{}' would {}, and only a key that can approve requests may add it",
       rule.str(), effect);
}

}  // namespace

void keep_requests_held(const Policy& before, Policy& next) {
  Rules asking = before.held;
  add_rules(asking, before.ask);
  if (asking.empty()) return;
  if (next.allow_provider_tools && !before.allow_provider_tools)
    fail(Code::forbidden,
         "a model provider's tools could make the requests that the sandbox's policy holds for approval, so "
         "only a key that can approve requests may allow those tools");
  for (const Rule& rule : next.approved) {
    if (!has_rule(before.approved, rule))
      refuse_release(rule, "approve requests that the sandbox's policy holds for approval");
  }
  for (const Rule& rule : next.allow) {
    const auto bypassed = std::ranges::find_if(asking, std::bind_front(could_bypass, std::cref(rule)));
    if (bypassed != asking.end() && !has_rule(before.allow, rule))
      refuse_release(rule, fmt::format("open a tunnel past the ask rule '{}'", bypassed->str()));
  }
  std::erase_if(asking, std::bind_front(has_rule, std::cref(next.ask)));
  next.held = std::move(asking);
  require_few_rules(next.held.size());
}

void withdraw_approvals(Policy& policy, const Rules& new_ask_rules) {
  const auto is_overruled = [&](const Rule& approved) {
    const auto host = approved.exact_host();
    return !has_rule(policy.answered, approved) &&
           std::ranges::any_of(new_ask_rules, [&](const Rule& asking) {
             return !has_rule(policy.ask, asking) &&
                    (!host || asking.is_range() || asking.matches_name(*host));
           });
  };
  for (const Rule& rule : policy.approved) {
    if (is_overruled(rule)) add_rules(policy.allow, {rule});
  }
  std::erase_if(policy.approved, is_overruled);
}

}  // namespace airlock::policy
