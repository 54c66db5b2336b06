// What the catalog needs of SQLite or PostgreSQL. Every call blocks, and may come from any thread.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "base/text.h"

namespace airlock::store {

// A change is on the disk when its call returns. Statements are written in the SQL that both have, with "?"
// or
// "?1" for parameters.
class Database {
 public:
  using Value = std::variant<std::nullptr_t, int64_t, std::string>;
  using Values = std::vector<Value>;
  using Row = std::vector<std::string>;  // A null is empty.

  virtual ~Database() = default;

  // Runs one statement. A broken UNIQUE constraint is thrown as name_taken. It stops early once it has two
  // rows and more than `enough_bytes`. Outside a transaction, the statement must be safe to repeat.
  virtual std::vector<Row> query(std::string_view sql, const Values& parameters = {},
                                 size_t enough_bytes = SIZE_MAX) = 0;
  virtual void run_script(const std::string& sql) = 0;
  // Commits if `body` returns. If this throws, nothing has been committed. Transactions that name the same
  // `lock` run one after another. Inside another transaction, it is a part of that one.
  virtual void transaction(std::string_view lock, const std::function<void()>& body) = 0;

  // Whether it is a cluster's.
  virtual bool is_shared() const = 0;
  // How many migrations it has had.
  virtual size_t version() = 0;
  virtual void set_version(size_t version) = 0;
};

inline Database::Value nullable(const std::optional<std::string>& text) {
  return text ? Database::Value(*text) : nullptr;
}
inline Database::Value nullable(std::optional<int64_t> number) {
  return number ? Database::Value(*number) : nullptr;
}
inline int64_t integer_at(const Database::Row& row, size_t column) {
  return parse_integer<int64_t>(row.at(column)).value_or(0);
}

}  // namespace airlock::store
