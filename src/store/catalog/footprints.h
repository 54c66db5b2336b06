// The catalog's account of what each project has. Call these inside the transaction that makes the change.
#pragma once

#include "model/footprint.h"
#include "store/catalog/database.h"

namespace airlock::store {

enum class QuotaCheck : uint8_t { enforce, skip };

// `owner` names a sandbox, a snapshot or a template. Throws what require_within_quota() does.
void store_footprint(Database& database, const std::string& project, const std::string& owner,
                     const Footprint& wanted, QuotaCheck check);
void remove_footprint(Database& database, const std::string& project, const std::string& owner);
// Its `guests` is 0, since no quota limits those.
Footprint stored_usage(Database& database, const std::string& project);

}  // namespace airlock::store
