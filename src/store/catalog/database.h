// A thin layer over SQLite. Every call blocks.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/os/fd.h"

struct sqlite3;

namespace airlock::store {

// Safe to use from many threads. A change is on the disk when its call returns.
class Database {
 public:
  using Value = std::variant<std::nullptr_t, int64_t, std::string>;
  using Row = std::vector<std::string>;

  explicit Database(const Path& file);

  // Runs one statement. A broken UNIQUE constraint is thrown as name_taken.
  // It stops early once it has two rows and more than `enough_bytes`.
  std::vector<Row> query(std::string_view sql, const std::vector<Value>& parameters = {},
                         size_t enough_bytes = SIZE_MAX);
  void run_script(const std::string& sql);
  // Commits if `body` returns, and rolls back if it throws. Inside another transaction, it is a part of that
  // one.
  void transaction(const std::function<void()>& body);

 private:
  void verify(int result) const;

  Path file_;
  std::recursive_mutex mutex_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace airlock::store
