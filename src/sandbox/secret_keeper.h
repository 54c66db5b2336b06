// Changes secrets, renews those that have a source, and carries each change to the gateways that hold them.
#pragma once

#include "sandbox/sandbox.h"

namespace airlock::sandbox {

class SecretKeeper {
 public:
  SecretKeeper(Host& host, const Sandboxes& sandboxes, Executor executor)
      : host_(host), sandboxes_(sandboxes), renewals_(std::move(executor)) {}

  Task<> start();
  Task<> stop() { return renewals_.stop(); }

  // Both return once every gateway that holds the secret has the change.
  Task<store::SecretRecord> set(Actor actor, std::string name, SecretSpec spec);
  Task<> remove(Actor actor, std::string name);
  Task<store::Page<store::SecretRecord>> list(std::string project, store::PageRequest page);

 private:
  Task<> store_new(const Actor& actor, store::SecretRecord& secret, const SecretSpec& spec,
                   const std::string& value);
  Task<> erase(const Actor& actor, const std::string& name);
  Task<> keep_fresh(store::SecretRecord secret);
  // Returns false once the secret has been removed or set anew.
  Task<bool> renew(store::SecretRecord& secret);
  Task<> push_to_gateways(Actor actor, std::string name, std::string action);

  Host& host_;
  const Sandboxes& sandboxes_;
  AsyncMutex
      change_mutex_;  // A renewal must not overwrite a change that came while its source was being read.
  TaskGroup renewals_;
};

}  // namespace airlock::sandbox
