// The files /etc/passwd and /etc/group of a guest, or of an image. There is no I/O here.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <sys/types.h>

namespace airlock {

// The text must outlive it.
class AccountTable {
 public:
  using Row = std::vector<std::string_view>;

  static AccountTable users(std::string_view passwd_file) { return {passwd_file, 7, "user"}; }
  static AccountTable groups(std::string_view group_file) { return {group_file, 4, "group"}; }

  const std::vector<Row>& rows() const { return rows_; }
  // By name or by number. Null if there is none.
  const Row* find(std::string_view key) const;
  // A number needs no row. Throws user_not_found.
  id_t id_of(std::string_view key) const;

 private:
  AccountTable(std::string_view file, size_t columns, std::string_view kind);

  std::vector<Row> rows_;
  std::string_view kind_;
};

}  // namespace airlock
