// Changes secrets, renews those that have a source, and carries each change to the gateways that hold them.
#pragma once

#include "service/sandboxes/registry.h"
#include "service/secrets/token_renewals.h"

namespace airlock::service {

class SecretService {
 public:
  SecretService(Secrets& secrets, TokenRenewals& tokens, AuditLogs& audit, Registry& sandboxes, Hosts& hosts,
                Executor executor)
      : secrets_(secrets),
        tokens_(tokens),
        audit_(audit),
        sandboxes_(sandboxes),
        hosts_(hosts),
        renewals_(std::move(executor)) {}

  Task<> start();
  Task<> stop();

  // Both return once every gateway that holds the secret has the change.
  Task<SecretRecord> set(Actor actor, std::string name, SecretSpec spec);
  Task<> remove(Actor actor, std::string name);
  Task<std::optional<SecretRecord>> find(std::string project, std::string name);
  Task<Page<SecretRecord>> list(std::string project, PageRequest page);

 private:
  Task<> store_new(const Actor& actor, SecretRecord& secret, const SecretSpec& spec,
                   policy::StoredCredential value);
  Task<> erase(const Actor& actor, const std::string& name);
  Task<> keep_fresh(SecretRecord secret);
  // Returns false once the secret has been removed or set anew.
  Task<bool> renew(SecretRecord& secret);
  Task<> record_change(const Actor& actor, const std::string& name, const std::string& action);
  Task<> push_to_gateways(Actor actor, std::string name, std::string action);

  Secrets& secrets_;
  TokenRenewals& tokens_;
  AuditLogs& audit_;
  Registry& sandboxes_;
  Hosts& hosts_;
  AsyncMutex
      change_mutex_;  // A renewal must not overwrite a change that came while its source was being read.
  KeyedMutex names_being_set_;
  TaskGroup renewals_;
};

}  // namespace airlock::service
