#include "base/os/home.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"

namespace airlock {

Path default_home() {
  if (::geteuid() == 0) return "/var/lib/airlock";
  if (const auto state = environment_variable("XDG_STATE_HOME")) return fs::absolute(*state) / "airlock";
  if (const auto user = environment_variable("HOME")) return fs::absolute(*user) / ".local/state/airlock";
  fail(Code::invalid_request, "set AIRLOCK_HOME to a folder for Airlock's state");
}

void require_own_home(const Path& home) {
  std::error_code unreadable;
  std::vector<Path> paths{fs::directory_iterator(home, unreadable), {}};
  paths.insert(paths.begin(), home / ".");
  for (const Path& path : paths) {
    struct stat status{};
    if (::lstat(path.c_str(), &status) != 0 || status.st_uid == ::geteuid() || status.st_uid == 0) continue;
    fail(Code::forbidden,
         "{} belongs to the user {}, who could read or replace what Airlock keeps there: run airlock as that "
         "user, "
         "or set AIRLOCK_HOME to a folder of your own",
         path.lexically_normal().native(), status.st_uid);
  }
}

void create_home(const Path& home) {
  std::error_code error;
  if (fs::create_directories(home, error)) fs::permissions(home, fs::perms::owner_all);
  if (error) fail_system(error.value(), "create the state folder " + home.native());
  require_own_home(home);
  // Others could otherwise swap its files for their own.
  if ((fs::status(home).permissions() & fs::perms::others_write) != fs::perms::none)
    fs::permissions(home, fs::perms::others_write, fs::perm_options::remove);
}

void note_pid(const Fd& lock, pid_t pid) {
  // Of a fixed width, so that it covers the one before.
  const std::string text = fmt::format("{:10}\n", pid);
  [[maybe_unused]] const auto written = ::pwrite(lock.get(), text.data(), text.size(), 0);
}

Path user_home() { return environment_variable("HOME").value_or("/"); }

Path user_config_folder() {
  return Path(environment_variable("XDG_CONFIG_HOME").value_or(user_home() / ".config")) / "airlock";
}

}  // namespace airlock
