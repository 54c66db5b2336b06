// Projects, and the saved policies and API keys that they hold. docs/formats.md has the rules for stored
// records.
#pragma once

#include "base/json.h"
#include "policy/spec.h"

namespace airlock {

inline constexpr const char* kDefaultProject = "default";

struct PolicyRecord {
  std::string project;
  std::string name;
  policy::Spec spec;
  int64_t updated_at = 0;
};
BOOST_DESCRIBE_STRUCT(PolicyRecord, (), (project, name, spec, updated_at))

// Each may do all that those before it may.
BOOST_DEFINE_FIXED_ENUM_CLASS(Role, uint8_t, read, use, admin, operator_)

struct KeyRecord {
  std::string project;
  std::string id;
  std::optional<std::string> name;
  std::string hash;
  int64_t created_at = 0;
  Role role = Role::use;
  bool can_approve = false;  // Beside what its role allows.
  std::optional<int64_t> expires_at;
  std::optional<int64_t> last_used_at;
};
BOOST_DESCRIBE_STRUCT(KeyRecord, (),
                      (project, id, name, hash, created_at, role, can_approve, expires_at, last_used_at))

// {"minimum": 0, "maximum": 4294967295}
using QuotaLimit = std::optional<uint64_t>;

// The most that a project may have at once. Null is no limit.
struct Quota {
  QuotaLimit sandboxes;   // Sandboxes in any state.
  QuotaLimit cpus;        // The CPUs of the sandboxes that are running or paused.
  QuotaLimit memory_mib;  // The memory of the sandboxes that are running or paused.
  QuotaLimit disk_mib;    // Each sandbox's and snapshot's disk and memory, templates' images, and volumes.
};
BOOST_DESCRIBE_STRUCT(Quota, (), (sandboxes, cpus, memory_mib, disk_mib))

struct ProjectCeiling {
  policy::Spec spec;      // As it was written.
  policy::Ceiling rules;  // With what its presets stood for then.
};
BOOST_DESCRIBE_STRUCT(ProjectCeiling, (), (spec, rules))

struct ProjectRecord {
  std::string name;
  int64_t created_at = 0;
  Quota quota;
  std::optional<ProjectCeiling> ceiling;
  int64_t revision = 0;  // Of its row in the catalog, which refuses a change that is based on an older one.
};
BOOST_DESCRIBE_STRUCT(ProjectRecord, (), (name, created_at, quota, ceiling))

}  // namespace airlock
