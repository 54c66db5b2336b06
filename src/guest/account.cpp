#include "guest/account.h"

#include <algorithm>

#include <grp.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace airlock::guest {
namespace {

using Row = std::vector<std::string_view>;

// Both files have a name in the first column and an id in the third.
std::vector<Row> rows_of(std::string_view file, size_t columns) {
  std::vector<Row> rows;
  for (const auto line : split(file, '\n')) {
    Row row = split(trim(line), ':');
    if (row.size() >= columns && parse_integer<id_t>(row[2])) rows.push_back(std::move(row));
  }
  return rows;
}

const Row* find_row(const std::vector<Row>& rows, std::string_view key) {
  const auto found =
      std::ranges::find_if(rows, [&](const Row& row) { return row[0] == key || row[2] == key; });
  return found == rows.end() ? nullptr : &*found;
}

id_t id_of(std::string_view text, std::string_view kind) {
  const auto id = parse_integer<id_t>(text);
  // To setresuid(), -1 means "stay root".
  if (!id || *id == static_cast<id_t>(-1))
    fail(Code::user_not_found, "the sandbox has no {} {}", kind, quote(text));
  return *id;
}

}  // namespace

Account Account::find(std::string_view user, std::string_view passwd_file, std::string_view group_file) {
  const auto [name, group] = cut(user.empty() ? "0" : user, ':');
  const auto users = rows_of(passwd_file, 7);
  const auto all_groups = rows_of(group_file, 4);

  Account account{.name = std::string(name)};
  if (const Row* row = find_row(users, name)) {
    const Row& entry = *row;
    account = {std::string(entry[0]), id_of(entry[2], "user"), id_of(entry[3], "group"), {},
               std::string(entry[5]), std::string(entry[6])};
  } else {
    account.gid = account.uid = id_of(name, "user");
  }
  if (group) {
    const Row* row = find_row(all_groups, *group);
    account.gid = id_of(row != nullptr ? (*row)[2] : *group, "group");
  }
  for (const Row& row : all_groups) {
    if (std::ranges::count(split(row[3], ','), account.name) > 0)
      account.groups.push_back(id_of(row[2], "group"));
  }
  return account;
}

Account Account::find(std::string_view user) {
  return find(user, read_file_if_present("/etc/passwd").value_or(""),
              read_file_if_present("/etc/group").value_or(""));
}

void Account::own_new_files() const {
  check(::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), "keep root's powers");
  ::setfsgid(gid);
  ::setfsuid(uid);
}

void Account::go_home() const {
  if (::chdir(home.c_str()) != 0) fs::current_path("/");
}

void Account::assume() const {
  check(::setgroups(groups.size(), groups.data()), "set the groups of {}", name);
  check(::setresgid(gid, gid, gid), "set the group of {}", name);
  check(::setresuid(uid, uid, uid), "become {}", name);
}

}  // namespace airlock::guest
