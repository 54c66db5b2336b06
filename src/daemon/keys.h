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

struct KeySpec {
  std::optional<std::string> name;
  sandbox::Role role = sandbox::Role::use;
  bool can_approve = false;
  int64_t ttl_ms = 0;  // 0 is for ever.
};

class Keys {
 public:
  // Blocks.
  Keys(sandbox::Host& host, Clients& clients);

  // It is for the actor's project.
  Task<NewKey> create(sandbox::Actor actor, KeySpec spec);
  // An id can be any project's, and a name is the actor's project's. The key's connections are cut.
  Task<> remove(sandbox::Actor actor, std::string id_or_name);

  // Notes the key's use. Throws `unauthorized`.
  sandbox::Actor find_holder(std::string_view key);
  // Whether it has been neither removed nor expired, by the name that it has as an actor.
  bool is_valid(const std::string& holder) const;
  // The catalog has this only a while later.
  std::optional<int64_t> last_use_of(const store::KeyRecord& key) const;

  // Cuts the connections of keys as they expire, and stores their last uses. It never returns.
  Task<> run_expiry_loop();
  Task<> store_last_uses();

 private:
  void remember(const store::KeyRecord& key);
  Task<> add(const sandbox::Actor& actor, const store::KeyRecord& key);
  Task<> erase(const sandbox::Actor& actor, const store::KeyRecord& key);

  sandbox::Host& host_;
  Clients& clients_;
  std::map<std::string, store::KeyRecord> by_hash_;
  std::map<std::string, std::optional<int64_t>> expiry_by_holder_;  // Without those that have been cut off.
  std::set<std::string> used_hashes_;                               // Since their last use was stored.
};

// The key in an Authorization header. Throws `unauthorized`.
std::string_view bearer_key(std::optional<std::string_view> authorization);

}  // namespace airlock::daemon
