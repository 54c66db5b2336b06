// The database of a single host.
#pragma once

#include <mutex>

#include "base/os/fd.h"
#include "store/catalog/database.h"

struct sqlite3;

namespace airlock::store {

// It has one connection, so all transactions run one after another.
class SqliteDatabase final : public Database {
 public:
  explicit SqliteDatabase(const Path& file);

  std::vector<Row> query(std::string_view sql, const Values& parameters = {},
                         size_t enough_bytes = SIZE_MAX) override;
  void run_script(const std::string& sql) override;
  void transaction(std::string_view lock, const std::function<void()>& body) override;
  bool is_shared() const override { return false; }
  size_t version() override;
  void set_version(size_t version) override;

 private:
  void verify(int result) const;

  Path file_;
  std::recursive_mutex mutex_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace airlock::store
