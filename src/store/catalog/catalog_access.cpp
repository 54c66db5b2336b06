// The part of Catalog that concerns API keys and the console's sessions.
#include "base/clock.h"
#include "store/catalog/catalog.h"
#include "store/catalog/rows.h"

namespace airlock::store {

void Catalog::save(const KeyRecord& key) {
  change(key.project, {}, [&] {
    save_unique(database_, "key", key.name,
                "INSERT INTO api_keys (project, id, name, hash, record) VALUES (?, ?, ?, ?, ?)",
                {key.project, key.id, nullable(key.name), key.hash, encode(key)});
    note_access_change(kKeysSubject);
  });
}

void Catalog::update(const KeyRecord& key) {
  change(key.project, {}, [&] {
    const auto old = database_.query("SELECT record FROM api_keys WHERE id = ?", {key.id});
    if (old.empty() || decode<KeyRecord>(old[0].at(0)).last_used_at > key.last_used_at) return;
    database_.query("UPDATE api_keys SET record = ?, revision = revision + 1 WHERE id = ?",
                    {encode_over(old[0].at(0), key), key.id});
  });
}

std::vector<KeyRecord> Catalog::all_keys() {
  return records_in<KeyRecord>(database_.query("SELECT record FROM api_keys ORDER BY seq"));
}

Page<KeyRecord> Catalog::list_keys(const std::optional<std::string>& project, PageRequest page) {
  return page_of<KeyRecord>(database_, vault_, "api_keys", "project = coalesce(?, project)",
                            {nullable(project)}, page);
}

void Catalog::remove_key(const KeyRecord& key) {
  change(key.project, {}, [&] {
    database_.query("DELETE FROM api_keys WHERE id = ?", {key.id});
    note_access_change(kKeysSubject);
  });
}

void Catalog::save(const SessionRecord& session) {
  database_.transaction("sessions", [&] {
    database_.query("INSERT INTO sessions (id, actor, expires_at, record) VALUES (?, ?, ?, ?)",
                    {session.id, session.actor, session.expires_at, encode(session)});
    database_.query("DELETE FROM sessions WHERE expires_at <= ?", {now_ms()});
    keep_newest(database_, "sessions", "actor = ?1", {session.actor}, kKeptSessions);
    note_access_change(kKeysSubject);
  });
}

std::vector<SessionRecord> Catalog::all_sessions() {
  return records_in<SessionRecord>(database_.query("SELECT record FROM sessions ORDER BY seq"));
}

bool Catalog::remove_session(const std::string& id) {
  bool was_there = false;
  database_.transaction("sessions", [&] {
    was_there = !database_.query("DELETE FROM sessions WHERE id = ? RETURNING seq", {id}).empty();
    if (was_there) note_access_change(kKeysSubject);
  });
  return was_there;
}

}  // namespace airlock::store
