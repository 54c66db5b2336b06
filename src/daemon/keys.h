// API keys. Only a key's hash is stored, and a plain hash will do, since a key is 160 random bits. All are
// kept in memory too, so that a stranger's request costs no thread and no look at the disk.
#pragma once

#include "daemon/clients.h"
#include "sandbox/host.h"

namespace airlock::daemon {

struct NewKey {
  store::KeyRecord record;
  std::string key;
};

class Keys {
 public:
  // Blocks.
  Keys(sandbox::Host& host, Clients& clients);

  // It is for the actor's project.
  Task<NewKey> create(sandbox::Actor actor, std::optional<std::string> name, sandbox::Role role);
  // An id can be any project's, and a name is the actor's project's. The key's connections are cut.
  Task<> remove(sandbox::Actor actor, std::string id_or_name);

  // Throws `unauthorized`.
  sandbox::Actor find_holder(std::string_view key) const;
  // By the name that it has as an actor.
  bool exists(const std::string& holder) const { return holders_.contains(holder); }

 private:
  void remember(const store::KeyRecord& key);
  Task<> add(const sandbox::Actor& actor, const store::KeyRecord& key);
  Task<> erase(const sandbox::Actor& actor, const store::KeyRecord& key);

  sandbox::Host& host_;
  Clients& clients_;
  std::map<std::string, store::KeyRecord> by_hash_;
  std::set<std::string> holders_;
};

// The key in an Authorization header. Throws `unauthorized`.
std::string_view bearer_key(std::optional<std::string_view> authorization);

}  // namespace airlock::daemon
