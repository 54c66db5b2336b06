#include "daemon/keys.h"

#include <algorithm>

#include "base/clock.h"
#include "base/digest.h"
#include "base/random.h"
#include "sandbox/validation.h"

namespace airlock::daemon {
namespace {

constexpr std::string_view kIdPrefix = "key";
constexpr std::string_view kKeyPrefix = "alk_";
// Some of E2B's SDKs refuse any other, so each key works with this one too.
constexpr std::string_view kE2bKeyPrefix = "e2b_";

sandbox::Actor holder_of(const store::KeyRecord& key) { return {key.project, "key:" + key.id, key.role}; }

Task<> note_change(sandbox::Host& host, const sandbox::Actor& actor, std::string action,
                   const store::KeyRecord& key) {
  const json::object detail{{"id", key.id}, {"name", to_json(key.name)}, {"role", name_of(key.role)}};
  return host.audit.append(key.project, {""}, actor.did(sandbox::AuditKind::key, std::move(action), detail));
}

}  // namespace

Keys::Keys(sandbox::Host& host, Clients& clients) : host_(host), clients_(clients) {
  for (const auto& key : host.catalog.all_keys()) remember(key);
}

void Keys::remember(const store::KeyRecord& key) {
  by_hash_[key.hash] = key;
  holders_.insert(holder_of(key).name);
}

Task<NewKey> Keys::create(sandbox::Actor actor, std::optional<std::string> name, sandbox::Role role) {
  if (name) sandbox::validate_name("key", *name, kIdPrefix);
  const std::string key = std::string(kKeyPrefix) + to_hex(random_bytes(20));
  const store::KeyRecord record{actor.project, random_id(kIdPrefix), name, sha256(key), now_ms(), role};
  co_await shield(add(actor, record));
  co_return NewKey{record, key};
}

Task<> Keys::add(const sandbox::Actor& actor, const store::KeyRecord& key) {
  co_await offload([&] { host_.catalog.save(key); });
  remember(key);
  co_await note_change(host_, actor, "create", key);
}

Task<> Keys::remove(sandbox::Actor actor, std::string id_or_name) {
  const auto found = std::ranges::find_if(by_hash_, [&](const auto& entry) {
    return entry.second.id == id_or_name ||
           (entry.second.name == id_or_name && entry.second.project == actor.project);
  });
  if (found == by_hash_.end()) {
    fail(Code::key_not_found,
         "no key has that id, and none of the project {} has that name: airlock key ls shows them",
         quote(actor.project));
  }
  const store::KeyRecord key = found->second;
  co_await shield(erase(actor, key));
}

Task<> Keys::erase(const sandbox::Actor& actor, const store::KeyRecord& key) {
  co_await offload([&] { host_.catalog.remove_key(key.id); });
  by_hash_.erase(key.hash);
  holders_.erase(holder_of(key).name);
  clients_.cut_off(holder_of(key).name);
  co_await note_change(host_, actor, "remove", key);
}

sandbox::Actor Keys::find_holder(std::string_view key) const {
  const auto found = by_hash_.find(
      sha256(key.starts_with(kE2bKeyPrefix) ? std::string(kKeyPrefix).append(key.substr(kE2bKeyPrefix.size()))
                                            : key));
  if (found == by_hash_.end()) fail(Code::unauthorized, "this API key is unknown, or has been removed");
  return holder_of(found->second);
}

std::string_view bearer_key(std::optional<std::string_view> authorization) {
  const auto [scheme, key] = cut(authorization.value_or(""), ' ');
  if (!key || !equal_ignoring_case(scheme, "Bearer"))
    fail(Code::unauthorized, "send an API key as 'Authorization: Bearer KEY'; airlock key create makes one");
  return trim(*key);
}

}  // namespace airlock::daemon
