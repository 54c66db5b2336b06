// A sandbox's network policy. Nothing is allowed that no rule matches.
#pragma once

#include <string>

#include <boost/describe/class.hpp>

#include "policy/rule.h"

namespace airlock::policy {

struct Verdict {
  bool allowed = false;
  std::string rule;    // The rule that allowed it.
  std::string reason;  // Why it was refused, and what to do about that.
};

struct Policy {
  Rules allow;

  // Whether the name may be looked up outside.
  bool admits(const HostName& name) const;
  // Whether a connection may be made.
  bool admits(const HostName& name, uint16_t port) const;
  Verdict judge(const Request& request) const;
};
BOOST_DESCRIBE_STRUCT(Policy, (), (allow))

bool any_matches(const Rules& rules, const Request& request);
bool any_covers(const Rules& rules, const Rule& rule);
std::string describe(const Rules& rules);

}  // namespace airlock::policy
