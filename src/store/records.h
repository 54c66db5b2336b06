// What the catalog stores. These are kept as JSON, so a member's name is part of the format, and a new member
// needs a default that is right for old rows. Times are milliseconds since 1970.
#pragma once

#include "base/json.h"
#include "policy/credentials.h"
#include "store/vault.h"

namespace airlock::store {

inline constexpr const char* kDefaultProject = "default";

BOOST_DEFINE_FIXED_ENUM_CLASS(SandboxState, uint8_t, creating, running, dead, removing)
BOOST_DEFINE_FIXED_ENUM_CLASS(StartedBy, uint8_t, restore, boot)

// A sandbox's leave to use a secret.
struct Binding {
  std::string secret;
  std::string env;
  std::string placeholder;
  policy::Rules rules;  // Empty for all of the secret's own.
  policy::Slots slots;  // Beside the secret's own.
};
BOOST_DESCRIBE_STRUCT(Binding, (), (secret, env, placeholder, rules, slots))

struct SandboxRecord {
  std::string project;
  std::string id;
  std::optional<std::string> name;
  SandboxState state = SandboxState::creating;
  int64_t created_at = 0;
  StringMap labels;
  StringMap env;

  std::string template_name;
  std::string image;
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
  std::string engine;
  std::string engine_version;
  bool kvm = false;
  std::optional<std::string> fallback_reason;
  StartedBy started_by = StartedBy::restore;
  bool remove_on_disconnect = false;

  policy::Policy policy;
  std::vector<Binding> bindings;

  std::string cause_of_death;
  std::vector<std::string> last_console_lines;
};
BOOST_DESCRIBE_STRUCT(SandboxRecord, (),
                      (project, id, name, state, created_at, labels, env, template_name, image, cpus,
                       memory_mib, disk_mib, engine, engine_version, kvm, fallback_reason, started_by,
                       remove_on_disconnect, policy, bindings, cause_of_death, last_console_lines))

struct TemplateRecord {
  std::string project;
  std::string name;
  std::string image;  // Its SHA-256.
  // Run once before the boot snapshot, so that what it reads is in the memory that all sandboxes share.
  std::vector<std::string> warm_up;
  int64_t created_at = 0;
};
BOOST_DESCRIBE_STRUCT(TemplateRecord, (), (project, name, image, warm_up, created_at))

struct SecretRecord {
  std::string project;
  std::string name;
  policy::Rules rules;
  policy::Slots slots;
  Sealed value;
  int64_t updated_at = 0;
};
BOOST_DESCRIBE_STRUCT(SecretRecord, (), (project, name, rules, slots, value, updated_at))

struct KeyRecord {
  std::string project;
  std::string id;
  std::optional<std::string> name;
  std::string hash;
  int64_t created_at = 0;
};
BOOST_DESCRIBE_STRUCT(KeyRecord, (), (project, id, name, hash, created_at))

}  // namespace airlock::store
