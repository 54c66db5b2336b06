#include "base/os/accounts.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace airlock {

// Both files have a name in the first column and an id in the third.
AccountTable::AccountTable(std::string_view file, size_t columns, std::string_view kind) : kind_(kind) {
  for (const auto line : split(file, '\n')) {
    Row row = split(trim(line), ':');
    if (row.size() >= columns && parse_integer<id_t>(row[2])) rows_.push_back(std::move(row));
  }
}

const AccountTable::Row* AccountTable::find(std::string_view key) const {
  const auto found =
      std::ranges::find_if(rows_, [&](const Row& row) { return row[0] == key || row[2] == key; });
  return found == rows_.end() ? nullptr : &*found;
}

id_t AccountTable::id_of(std::string_view key) const {
  const Row* row = find(key);
  // An image need not have these files at all.
  if (row == nullptr && key == "root") return 0;
  const auto id = parse_integer<id_t>(row != nullptr ? (*row)[2] : key);
  // To setresuid(), -1 means "stay root".
  if (!id || *id == static_cast<id_t>(-1))
    fail(Code::user_not_found, "the sandbox has no {} {}", kind_, quote(key));
  return *id;
}

}  // namespace airlock
