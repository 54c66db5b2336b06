// The browsers that have signed in to the console. As with keys, only hashes are stored, and all are kept in
// memory too.
//
// A session has two secrets, and needs both. No script can read the cookie, but a browser sends it to every
// port of the host, where a guest's forwarded server may listen. The token stays within the console's origin.
#pragma once

#include "service/tenancy/keys.h"
#include "service/tenancy/openid.h"
#include "service/tenancy/projects.h"

namespace airlock::service {

inline constexpr Duration kLinkLifetime = 10min;
inline constexpr Duration kSessionLifetime = 12h;

struct NewSession {
  SessionRecord record;
  std::string token;   // The record's id, a dot and a secret.
  std::string cookie;  // A link has none.
};

// What a request shows of a session.
struct SessionProof {
  std::string_view token;
  std::vector<std::string_view>
      cookies;  // All with the session's name, since another page may have added one.
  std::string_view host;
};

class Sessions {
 public:
  // Blocks.
  Sessions(store::Catalog& catalog, const Keys& keys, const Projects& projects, AuditLogs& audit,
           Hosts& hosts, const OpenIdOptions& openid, bool end_with_daemon);
  // It is told a session's credential, as Actor names it, once the session has ended.
  void set_revocation_handler(std::function<void(const std::string&)> handler) {
    on_revoked_ = std::move(handler);
  }

  Task<NewSession> create_link(Actor actor);
  // `host` is the request's Host header, and the session works with no other. These throw `unauthorized`, or
  // `forbidden` for a person who has no role.
  Task<NewSession> sign_in_by_link(std::string token, std::string host);
  Task<NewSession> sign_in_by_key(Actor holder, std::string host);
  Task<NewSession> sign_in_person(Person person, std::string host);
  // Throws session_not_found.
  Task<> remove(Actor actor, std::string id);

  // With no project, the caller acts in the first in which it has a role. Throws `unauthorized` or
  // `forbidden`.
  Actor authenticate(const SessionProof& proof, std::optional<std::string_view> project) const;
  // Whether what Actor::credential() has named still gives access to a project, be it a session, a key or the
  // operator.
  bool is_valid(const std::string& credential, const std::string& project) const;
  // Throws session_not_found.
  const SessionRecord& get(const std::string& id) const;
  // Oldest first.
  std::vector<SessionRecord> all() const;
  // Only in projects that exist.
  std::vector<ProjectRole> roles_of(const SessionRecord& session) const;

  // Takes up what this host or another has stored.
  Task<> reload();
  // Cuts the connections of sessions as they, or their keys, expire. It never returns.
  Task<> run_expiry_loop();

 private:
  bool is_alive(const SessionRecord& record) const;
  const SessionRecord* find(std::string_view id, bool is_link) const;
  Task<NewSession> begin(SessionRecord record);
  Task<> add(const SessionRecord& record);
  Task<> erase(const Actor& actor, const SessionRecord& record);
  Task<> note(const std::string& actor, std::string action, const SessionRecord& record);

  store::Catalog& catalog_;
  const Keys& keys_;
  const Projects& projects_;
  AuditLogs& audit_;
  Hosts& hosts_;
  bool end_with_daemon_;
  std::string issuer_;
  std::vector<GroupRole> group_roles_;
  std::map<std::string, int> begun_this_minute_;  // By actor.
  std::function<void(const std::string&)> on_revoked_ = [](const std::string&) {};
  std::map<std::string, SessionRecord, std::less<>> by_id_;
  AsyncMutex reloading_;  // So that an older reading of the catalog cannot bring a session back.
};

}  // namespace airlock::service
