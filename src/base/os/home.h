// Where the state folder is, and how a client finds the daemon in it.
#pragma once

#include "base/os/fd.h"

namespace airlock {

// Unless a setting names another: /var/lib/airlock for root, and else `airlock` in the user's folder for
// state.
Path default_home();

// `airlock` in the user's folder for settings, which is usually ~/.config.
Path user_config_folder();
Path user_home();

inline Path daemon_socket(const Path& home) { return home / "airlock.sock"; }
inline Path daemon_log(const Path& home) { return home / "daemon.log"; }

// Throws `forbidden` if the folder, or anything at its top, belongs to anyone but this user or root.
void require_own_home(const Path& home);
// Creates the folder, for its owner alone, if it does not exist. One that exists must be the user's own.
void create_home(const Path& home);

inline Path daemon_lock(const Path& home) { return home / "daemon.lock"; }

// Writes a process's id into a lock file, if the disk has room for it.
void note_pid(const Fd& lock, pid_t pid);

}  // namespace airlock
