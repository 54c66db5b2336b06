#include "service/tenancy/keys.h"

#include <algorithm>

#include "base/clock.h"
#include "base/digest.h"
#include "base/random.h"
#include "model/validation.h"

namespace airlock::service {
namespace {

constexpr std::string_view kIdPrefix = "key";
constexpr std::string_view kKeyPrefix = "alk_";
// Some of E2B's SDKs refuse any other, so each key works with this one too.
constexpr std::string_view kE2bKeyPrefix = "e2b_";

bool has_passed(std::optional<int64_t> time) { return time && *time <= now_ms(); }

Actor holder_of(const KeyRecord& key) { return {key.project, "key:" + key.id, key.role, key.can_approve}; }

Task<> note_key_change(AuditLogs& audit, const Actor& actor, std::string action, const KeyRecord& key) {
  const json::object detail{
      {"id", key.id},
      {"name", to_json(key.name)},
      {"role", name_of(key.role)},
      {"can_approve", key.can_approve},
      {"expires_at", key.expires_at ? json::value(format_time(*key.expires_at)) : nullptr}};
  return audit.append(key.project, {""}, actor.audit_record(AuditKind::key, std::move(action), detail));
}

}  // namespace

Keys::Keys(store::Catalog& catalog, AuditLogs& audit, Hosts& hosts)
    : catalog_(catalog), audit_(audit), hosts_(hosts) {
  for (const auto& key : catalog.all_keys()) remember(key);
}

void Keys::remember(const KeyRecord& key) {
  by_hash_[key.hash] = key;
  expiry_by_holder_[holder_of(key).name] = key.expires_at;
}

Task<NewKey> Keys::create(Actor actor, KeySpec spec) {
  if (spec.name) validate_name("key", *spec.name, kIdPrefix);
  validate_duration("ttl_ms", spec.ttl_ms);
  const std::string key = std::string(kKeyPrefix) + to_hex(random_bytes(20));
  const KeyRecord record{
      actor.project,    random_id(kIdPrefix),
      spec.name,        sha256(key),
      now_ms(),         spec.role,
      spec.can_approve, spec.ttl_ms > 0 ? std::optional(now_ms() + spec.ttl_ms) : std::nullopt};
  co_await shield(add(actor, record));
  co_return NewKey{record, key};
}

Task<> Keys::add(const Actor& actor, const KeyRecord& key) {
  co_await offload_query([&] { catalog_.save(key); });
  remember(key);
  co_await note_key_change(audit_, actor, "create", key);
  co_await hosts_.announce_change();
}

Task<> Keys::remove(Actor actor, std::string id_or_name) {
  const auto found = std::ranges::find_if(by_hash_, [&](const auto& entry) {
    return entry.second.id == id_or_name ||
           (entry.second.name == id_or_name && entry.second.project == actor.project);
  });
  if (found == by_hash_.end()) {
    fail(Code::key_not_found,
         "no API key has that id, and no key in the project {} has that name: airlock key ls lists the keys",
         quote(actor.project));
  }
  const KeyRecord key = found->second;
  co_await shield(erase(actor, key));
}

Task<> Keys::erase(const Actor& actor, const KeyRecord& key) {
  co_await offload_query([&] { catalog_.remove_key(key); });
  by_hash_.erase(key.hash);
  expiry_by_holder_.erase(holder_of(key).name);
  on_revoked_(holder_of(key).name);
  co_await note_key_change(audit_, actor, "remove", key);
  co_await hosts_.wait_until_applied();
}

Task<> Keys::reload() {
  const auto stored = co_await offload_query([&] { return catalog_.all_keys(); });
  auto gone = std::exchange(by_hash_, {});
  expiry_by_holder_.clear();
  for (KeyRecord key : stored) {
    if (const auto known = gone.extract(key.hash))
      key.last_used_at = std::max(key.last_used_at, known.mapped().last_used_at);
    remember(key);
  }
  for (const auto& [hash, key] : gone) on_revoked_(holder_of(key).name);
}

Task<Page<KeyRecord>> Keys::list(std::optional<std::string> project, PageRequest page) {
  co_return co_await offload_query([&] { return catalog_.list_keys(project, page); });
}

Actor Keys::find_holder(std::string_view key) {
  const auto found = by_hash_.find(
      sha256(key.starts_with(kE2bKeyPrefix) ? std::string(kKeyPrefix).append(key.substr(kE2bKeyPrefix.size()))
                                            : key));
  if (found == by_hash_.end()) fail(Code::unauthorized, "this API key is unknown, or has been removed");
  KeyRecord& record = found->second;
  if (has_passed(record.expires_at))
    fail(Code::unauthorized, "this API key expired at {}", format_time(record.expires_at.value()));
  record.last_used_at = now_ms();
  used_hashes_.insert(record.hash);
  return holder_of(record);
}

bool Keys::is_valid(const std::string& holder) const {
  const auto found = expiry_by_holder_.find(holder);
  return found != expiry_by_holder_.end() && !has_passed(found->second);
}

std::optional<int64_t> Keys::last_use_of(const KeyRecord& key) const {
  const auto found = by_hash_.find(key.hash);
  return found != by_hash_.end() ? std::max(found->second.last_used_at, key.last_used_at) : key.last_used_at;
}

Task<> Keys::store_last_uses() {
  std::vector<KeyRecord> used;
  for (const auto& hash : std::exchange(used_hashes_, {})) {
    if (by_hash_.contains(hash)) used.push_back(by_hash_.at(hash));
  }
  if (used.empty()) co_return;
  const auto error = co_await attempt(offload_query([&] {
    for (const auto& key : used) catalog_.update(key);
  }));
  if (error) report(std::string("cannot store when keys were last used: ") + error->what());
}

Task<> Keys::run_expiry_loop() {
  for (auto stored_at = SteadyClock::now();;) {
    co_await sleep_for(1s);
    std::erase_if(expiry_by_holder_, [&](const auto& entry) {
      const bool has_expired = has_passed(entry.second);
      if (has_expired) on_revoked_(entry.first);
      return has_expired;
    });
    if (elapsed_since(stored_at) < 1min) continue;
    stored_at = SteadyClock::now();
    co_await store_last_uses();
  }
}

std::string_view bearer_key(std::optional<std::string_view> authorization) {
  const auto [scheme, key] = cut(authorization.value_or(""), ' ');
  if (!key || !equal_ignoring_case(scheme, "Bearer"))
    fail(Code::unauthorized, "send an API key as 'Authorization: Bearer KEY'; airlock key create makes one");
  return trim(*key);
}

}  // namespace airlock::service
