// `airlock doctor`: whether this host can run sandboxes, and the fix for each problem.
#pragma once

#include "base/json.h"
#include "base/os/fd.h"

namespace airlock::admin {

BOOST_DEFINE_FIXED_ENUM_CLASS(Health, uint8_t, ok, warning, problem)

struct Finding {
  std::string topic;
  Health health = Health::ok;
  std::string detail;
  std::optional<std::string> fix;
};
BOOST_DESCRIBE_STRUCT(Finding, (), (topic, health, detail, fix))

// What must hold before `airlock setup` can begin.
std::vector<Finding> examine_host(const Path& home);
// Whether `airlock setup` has been run.
Finding examine_template(const Path& home);

}  // namespace airlock::admin
