#pragma once

#include <span>

#include "store/catalog/database.h"

namespace airlock::store {

// Migration N is entry N - 1. Once released, an entry never changes: add another.
std::span<const char* const> sqlite_migrations();
std::span<const char* const> postgres_migrations();

// Applies those that the database has not had, all or none. Refuses a database that has had more.
void migrate(Database& database, std::span<const char* const> migrations);

}  // namespace airlock::store
