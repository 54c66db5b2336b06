#include "guest/account.h"

#include <algorithm>

#include <grp.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/accounts.h"
#include "base/os/files.h"
#include "base/text.h"

namespace airlock::guest {

Account Account::find(std::string_view user, std::string_view passwd_file, std::string_view group_file) {
  const auto [name, group] = cut(user.empty() ? "0" : user, ':');
  const auto users = AccountTable::users(passwd_file);
  const auto groups = AccountTable::groups(group_file);

  // As in Docker, a UID with no entry is in root's group. Images count on that.
  Account account{.name = std::string(name), .uid = users.id_of(name)};
  if (const auto* row = users.find(name)) {
    const AccountTable::Row& entry = *row;
    account = {std::string(entry[0]), account.uid,          groups.id_of(entry[3]), {},
               std::string(entry[5]), std::string(entry[6])};
  }
  if (group) account.gid = groups.id_of(*group);
  for (const auto& row : groups.rows()) {
    if (std::ranges::count(split(row[3], ','), account.name) > 0)
      account.groups.push_back(groups.id_of(row[2]));
  }
  return account;
}

Account Account::find(std::string_view user) {
  return find(user, read_file_if_present("/etc/passwd").value_or(""),
              read_file_if_present("/etc/group").value_or(""));
}

Path Account::resolve(std::string_view path) const {
  if (path == "~" || path.starts_with("~/")) return home + std::string(path.substr(1));
  return Path(home) / path;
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
