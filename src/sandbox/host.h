// What all sandboxes on this host share.
#pragma once

#include "sandbox/audit.h"
#include "sandbox/authority.h"
#include "sandbox/capacity.h"
#include "sandbox/engines.h"
#include "sandbox/events.h"
#include "sandbox/header_rules.h"
#include "sandbox/policies.h"
#include "sandbox/quotas.h"
#include "sandbox/shims.h"

namespace airlock::sandbox {

using wire::Proxy;

// The operator's choices.
struct HostOptions {
  std::vector<std::string> dns_servers;
  std::vector<policy::Cidr> allow_private;
  std::vector<Path> upstream_cas;
  std::vector<uint16_t> daemon_ports;
  std::optional<uint64_t> max_running;
  std::optional<wire::Proxy> proxy;
  std::optional<std::string> ceiling_file;
  Duration audit_retention = std::chrono::days(30);
  uint64_t audit_limit_bytes = wire::kDefaultAuditLimit;
  EngineOptions engine;
};

// Only the holder of the daemon's lock may make one. That blocks, and throws if sandboxes could not run.
struct Host {
  Host(store::Layout state, const HostOptions& options);

  store::Layout layout;
  store::Catalog catalog;
  store::Vault vault;
  Projects projects;
  Quotas quotas;
  Events events;
  Secrets secrets;
  HeaderRules header_rules;
  Policies policies;
  AuditLogs audit;
  DiskSpace disk;
  Authority authority;
  Engines engines;
  vm::RateLimits limits;
  wire::Egress egress;
  SpareShims spare_shims;
  InFlightCounter shim_replacements;
  std::string agent;  // The program itself, so that an upgrade under a running daemon cannot mix versions.
};

// Runs `work` with an empty folder, which is then removed unless it has been moved away.
Task<> with_scratch_folder(Host& host, std::function<Task<>(Path)> work);

// One of the programs that are installed beside `airlock`. Throws if it is not there.
Path companion_program(std::string_view name);

// Starts a shim and its jailed gateway in an empty folder, and ends them. Throws what went wrong.
using wire::JailStrength;
Task<JailStrength> try_jail(Path folder);

}  // namespace airlock::sandbox
