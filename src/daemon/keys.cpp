#include "daemon/keys.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/random.h"
#include "sandbox/validation.h"

namespace airlock::daemon {
namespace {

constexpr std::string_view kKeyPrefix = "alk_";
// Some of E2B's SDKs refuse any other, so each key works with this one too.
constexpr std::string_view kE2bKeyPrefix = "e2b_";

}  // namespace

NewKey create_key(store::Catalog& catalog, const std::string& project,
                  const std::optional<std::string>& name) {
  if (name) sandbox::validate_name("key", *name);
  const std::string key = std::string(kKeyPrefix) + to_hex(random_bytes(20));
  const store::KeyRecord record{project, random_id("key"), name, sha256(key), now_ms()};
  catalog.save(record);
  return {record, key};
}

sandbox::Actor authenticate(store::Catalog& catalog, std::string_view authorization) {
  const auto [scheme, key] = cut(authorization, ' ');
  if (!key || !equal_ignoring_case(scheme, "Bearer")) {
    fail(Code::unauthorized, "send an API key as 'Authorization: Bearer KEY'; airlock key create makes one");
  }
  return find_holder(catalog, trim(*key));
}

sandbox::Actor find_holder(store::Catalog& catalog, std::string_view key) {
  const auto record = catalog.find_key_by_hash(
      sha256(key.starts_with(kE2bKeyPrefix) ? std::string(kKeyPrefix).append(key.substr(kE2bKeyPrefix.size()))
                                            : key));
  if (!record) fail(Code::unauthorized, "this API key is unknown, or has been removed");
  return {record->project, "key:" + record->id};
}

}  // namespace airlock::daemon
