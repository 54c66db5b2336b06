// API keys. Only a key's hash is stored, and a plain hash will do, since a key is 160 random bits. All are
// kept in memory too, so that a stranger's request costs no thread and no look at the disk.
#pragma once

#include "service/cluster/hosts.h"
#include "service/events/audit_logs.h"
#include "store/catalog/catalog.h"

namespace airlock::service {

struct NewKey {
  KeyRecord record;
  std::string key;
};

struct KeySpec {
  std::optional<std::string> name;
  Role role = Role::use;
  bool can_approve = false;
  int64_t ttl_ms = 0;  // 0 is for ever.
};

class Keys {
 public:
  // Blocks.
  Keys(store::Catalog& catalog, AuditLogs& audit, Hosts& hosts);
  // It is told the name that a key had as an actor, once the key has been removed or has expired.
  void set_revocation_handler(std::function<void(const std::string&)> handler) {
    on_revoked_ = std::move(handler);
  }

  // It is for the actor's project.
  Task<NewKey> create(Actor actor, KeySpec spec);
  // An id can be any project's, and a name is the actor's project's. The key's connections are cut.
  Task<> remove(Actor actor, std::string id_or_name);
  // With no project, the keys of all.
  Task<Page<KeyRecord>> list(std::optional<std::string> project, PageRequest page);

  // Takes up what other hosts have changed.
  Task<> reload();

  // Notes the key's use. Throws `unauthorized`.
  Actor find_holder(std::string_view key);
  // Whether it has been neither removed nor expired, by the name that it has as an actor.
  bool is_valid(const std::string& holder) const;
  // The catalog has this only a while later.
  std::optional<int64_t> last_use_of(const KeyRecord& key) const;

  // Cuts the connections of keys as they expire, and stores their last uses. It never returns.
  Task<> run_expiry_loop();
  Task<> store_last_uses();

 private:
  void remember(const KeyRecord& key);
  Task<> add(const Actor& actor, const KeyRecord& key);
  Task<> erase(const Actor& actor, const KeyRecord& key);

  store::Catalog& catalog_;
  AuditLogs& audit_;
  Hosts& hosts_;
  std::function<void(const std::string&)> on_revoked_ = [](const std::string&) {};
  std::map<std::string, KeyRecord> by_hash_;
  std::map<std::string, std::optional<int64_t>> expiry_by_holder_;  // Without those that have been cut off.
  std::set<std::string> used_hashes_;                               // Since their last use was stored.
};

// The key in an Authorization header. Throws `unauthorized`.
std::string_view bearer_key(std::optional<std::string_view> authorization);

}  // namespace airlock::service
