// `airlock restore`, and the parts of `airlock setup` that need no daemon. They run in the operator's own
// process, with their network.
#pragma once

#include "admin/setup/base_template.h"
#include "admin/setup/firecracker_release.h"
#include "store/storage.h"

namespace airlock::admin {

struct SetupOptions {
  BaseOptions base;
  FirecrackerSource firecracker;
  bool no_firecracker = false;
  store::StorageOptions storage;
};

using Progress = std::function<void(std::string_view)>;

// Makes the state folder, if it is new. Call it before any thread has been started.
void prepare_storage(const Path& home, const SetupOptions& options);
// Provides the kernel and the base template, and Firecracker if the operator said where to get it.
void set_up(const Path& home, const SetupOptions& options, const Progress& progress);
// For a host that can use it. Returns whether it installed Firecracker.
bool add_firecracker(const Path& home, const SetupOptions& options, const Progress& progress);
// Makes a state folder from what a descriptor gives. Call it before any thread has been started.
void restore(const Path& home, const store::StorageOptions& storage, int backup);

}  // namespace airlock::admin
