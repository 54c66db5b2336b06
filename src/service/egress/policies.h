// From a policy as it is written to what a sandbox's record keeps, and from there to what its gateway
// enforces.
#pragma once

#include <atomic>

#include "service/egress/presets.h"
#include "service/secrets/header_rules.h"
#include "service/tenancy/projects.h"

namespace airlock::service {

// A spec with all that it names looked up.
struct Grant {
  policy::Spec spec;
  std::vector<Preset> presets;
  std::vector<SecretBinding> bindings;
  std::vector<HeaderRule> header_rules;

  // Throws invalid_request if the sum cannot work.
  void add_to(SandboxRecord& sandbox) const;
  void replace_in(SandboxRecord& sandbox) const;
};

// Completes the policy that `actor` has made of a sandbox's, or of its parent's. Throws `forbidden` if that
// would release requests which the actor may not approve.
void carry_over_approvals(const Actor& actor, const policy::Policy& before, policy::Policy& next);

policy::Spec spec_of(const SandboxRecord& sandbox);

// Its calls block.
class Policies {
 public:
  // `ceiling_file` is empty for none, and absent for the last one given.
  // `any_host_is_unchecked` is for a proxy whose operator has not consented to '*'.
  Policies(store::Catalog& catalog, store::HostSettings& settings, const Projects& projects, Secrets& secrets,
           const std::optional<std::string>& ceiling_file, bool any_host_is_unchecked,
           std::vector<uint16_t> daemon_ports);

  // Throws if it names what is not there, or has a rule that could never take effect on this host.
  Grant resolve(const Actor& actor, policy::Spec spec);
  // Whether the ceilings and the proxy leave anything of a rule.
  bool is_possible(const std::string& project, const policy::Rule& rule) const;
  // This one does not block.
  std::vector<policy::Ceiling> ceilings(const std::string& project) const;
  // Throws if the spec has more than a ceiling can.
  policy::Ceiling ceiling_of(const policy::Spec& spec, std::string owner);
  policy::Rulebook rulebook(const SandboxRecord& sandbox,
                            const std::vector<policy::Credential>& credentials) const;

  // One more port of the daemon, which no sandbox may be given. This does not block.
  void set_console_port(uint16_t port) { console_port_ = port; }

  // Saved policies. A sandbox takes a copy, so a later change does not reach it.
  PolicyRecord save(const std::string& project, const std::string& name, policy::Spec spec);
  PolicyRecord find(const std::string& project, const std::string& name);
  Page<PolicyRecord> list(const std::string& project, PageRequest page) {
    return catalog_.list_policies(project, page);
  }
  void remove(const std::string& project, const std::string& name);

 private:
  void load_ceiling(const Path& file);
  policy::Spec flatten(const std::string& project, policy::Spec spec);

  void require_possible(const std::vector<policy::Ceiling>& limits, const policy::Rule& rule) const;

  bool is_daemon_port(uint16_t port) const;
  void require_may_open(const Actor& actor, uint16_t host_port) const;

  store::Catalog& catalog_;
  const Projects& projects_;
  Secrets& secrets_;
  Presets presets_;
  std::optional<policy::Ceiling> operators_ceiling_;
  bool any_host_is_unchecked_;
  std::vector<uint16_t> daemon_ports_;
  std::atomic<uint16_t> console_port_ = 0;
};

}  // namespace airlock::service
