#include "store/catalog/sqlite.h"

#include <sqlite3.h>
#include <unistd.h>

#include "base/error.h"

namespace airlock::store {

SqliteDatabase::SqliteDatabase(const Path& file) : file_(file), connection_(nullptr, sqlite3_close) {
  // SQLite would make it readable by all, and gives its side files the same mode.
  if (::access(file.c_str(), F_OK) != 0) open_file(file, O_RDWR | O_CREAT);
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(file.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  verify(result);
  sqlite3_extended_result_codes(connection, 1);
  sqlite3_busy_timeout(connection, 10000);
  run_script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete "
      "= ON;");
}

void SqliteDatabase::verify(int result) const {
  if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return;
  Code code = result == SQLITE_FULL ? Code::disk_full : Code::internal;
  if (result == SQLITE_CONSTRAINT_UNIQUE || result == SQLITE_CONSTRAINT_PRIMARYKEY) code = Code::name_taken;
  fail(code, "the catalog {} failed: {}", file_.native(), sqlite3_errmsg(connection_.get()));
}

std::vector<Database::Row> SqliteDatabase::query(std::string_view sql, const std::vector<Value>& parameters,
                                                 size_t enough_bytes) {
  const std::scoped_lock lock(mutex_);
  sqlite3_stmt* statement = nullptr;
  verify(sqlite3_prepare_v2(connection_.get(), std::to_address(sql.begin()), static_cast<int>(sql.size()),
                            &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(statement, sqlite3_finalize);
  int index = 0;
  for (const Value& value : parameters) {
    ++index;
    if (const auto* number = std::get_if<int64_t>(&value))
      verify(sqlite3_bind_int64(statement, index, *number));
    if (const auto* text = std::get_if<std::string>(&value)) {
      verify(sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8));
    }
  }

  std::vector<Row> rows;
  int result = 0;
  size_t bytes = 0;
  while ((bytes <= enough_bytes || rows.size() < 2) && (result = sqlite3_step(statement)) == SQLITE_ROW) {
    Row& row = rows.emplace_back();
    for (int column = 0; column < sqlite3_column_count(statement); ++column) {
      const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement, column));
      bytes += row.emplace_back(text != nullptr ? text : "", sqlite3_column_bytes(statement, column)).size();
    }
  }
  verify(result);
  return rows;
}

void SqliteDatabase::run_script(const std::string& sql) {
  const std::scoped_lock lock(mutex_);
  verify(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void SqliteDatabase::transaction(std::string_view, const std::function<void()>& body) {
  const std::scoped_lock lock(mutex_);
  if (sqlite3_get_autocommit(connection_.get()) == 0) return body();
  run_script("BEGIN IMMEDIATE");
  ScopeExit roll_back([&] { sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr); });
  body();
  run_script("COMMIT");
  roll_back.dismiss();
}

size_t SqliteDatabase::version() { return integer_at(query("PRAGMA user_version").at(0), 0); }

void SqliteDatabase::set_version(size_t version) {
  run_script(fmt::format("PRAGMA user_version = {}", version));
}

}  // namespace airlock::store
