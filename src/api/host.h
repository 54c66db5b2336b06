// Projects, keys, storage and the daemon itself.
#pragma once

#include "api/common.h"
#include "model/project.h"

namespace airlock::api {

using LimitChange = IfPresent<QuotaLimit>;

// A limit that is absent stays as it is, and null is no limit. `Quota` says what each counts.
struct QuotaChange {
  LimitChange sandboxes;
  LimitChange cpus;
  LimitChange memory_mib;
  LimitChange disk_mib;
};
BOOST_DESCRIBE_STRUCT(QuotaChange, (), (sandboxes, cpus, memory_mib, disk_mib))

// {"required": ["name"]}
struct CreateProject {
  std::string name;
  QuotaChange quota;
};
BOOST_DESCRIBE_STRUCT(CreateProject, (), (name, quota))

struct UpdateProject {
  QuotaChange quota;
};
BOOST_DESCRIBE_STRUCT(UpdateProject, (), (quota))

struct ProjectUsage {
  uint64_t sandboxes = 0;
  uint64_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
};
BOOST_DESCRIBE_STRUCT(ProjectUsage, (), (sandboxes, cpus, memory_mib, disk_mib))

struct Project {
  std::string name;
  Time created_at;
  Quota quota;
  ProjectUsage usage;
  std::optional<policy::Spec> ceiling;
};
BOOST_DESCRIBE_STRUCT(Project, (), (name, created_at, quota, usage, ceiling))

struct CreateKey {
  std::optional<std::string> name;
  std::string role = "use";  // {"enum": ["read", "use", "admin", "operator"]}
  bool can_approve = false;  // Let the key answer waiting requests, whatever its role.
  int64_t ttl_ms = 0;        // The key expires this long from now. 0 is never. {"minimum": 0}
};
BOOST_DESCRIBE_STRUCT(CreateKey, (), (name, role, can_approve, ttl_ms))

struct Key {
  std::string id;
  std::optional<std::string> name;
  std::string project;
  Name<Role> role;  // {"enum": ["read", "use", "admin", "operator"]}
  bool can_approve = false;
  Time created_at;
  std::optional<Time> expires_at;
  std::optional<Time> last_used_at;
};
BOOST_DESCRIBE_STRUCT(Key, (), (id, name, project, role, can_approve, created_at, expires_at, last_used_at))

struct NewKey : Key {
  std::string key;
};
BOOST_DESCRIBE_STRUCT(NewKey, (Key), (key))

BOOST_DEFINE_FIXED_ENUM_CLASS(UsageKind, uint8_t, template_, kernel, firecracker, boot_snapshot, volume,
                              snapshot, sandbox, build_cache, audit_log)

struct Usage {
  Name<UsageKind> kind;
  std::string name;
  // A file that several items have counts for the first of them that is in use. Blocks that reflinks share
  // count for each file.
  uint64_t bytes = 0;
  bool unused = false;  // True if a prune would remove the item.
};
BOOST_DESCRIBE_STRUCT(Usage, (), (kind, name, bytes, unused))

struct Storage {
  std::vector<Usage> items;
  uint64_t free_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(Storage, (), (items, free_bytes))

struct PruneStorage {
  bool all = false;  // Also empty the caches of build steps and boot snapshots.
};
BOOST_DESCRIBE_STRUCT(PruneStorage, (), (all))

struct Pruned {
  std::vector<Usage> items;  // What was removed.
};
BOOST_DESCRIBE_STRUCT(Pruned, (), (items))

struct Daemon {
  std::string version;
  std::string engine;
  std::string engine_version;
  Name<Isolation> isolation;
  std::optional<std::string> url;             // The URL of the daemon's TCP listener.
  std::string project;                        // The caller's project.
  Name<Role> role;                            // The caller's role.
  std::optional<std::string> preview_domain;  // What the hosts of preview URLs end in.
};
BOOST_DESCRIBE_STRUCT(Daemon, (),
                      (version, engine, engine_version, isolation, url, project, role, preview_domain))

struct StopDaemon {
  bool suspend = false;  // Suspend every sandbox first. If one cannot be suspended, the daemon goes on.
};
BOOST_DESCRIBE_STRUCT(StopDaemon, (), (suspend))

struct Health {
  std::string status = "ok";
};
BOOST_DESCRIBE_STRUCT(Health, (), (status))

}  // namespace airlock::api
