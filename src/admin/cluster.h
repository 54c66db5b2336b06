// The operator's commands that work on a cluster's database and bucket with no daemon. All of this blocks.
#pragma once

#include "admin/settings.h"
#include "service/cluster/joining.h"

namespace airlock::admin {

service::Imported import_state_folder(const Settings& settings);
void add_master_key(const Settings& settings, const Path& key_file);
// Returns how many there were.
size_t retire_master_keys(const Settings& settings);

}  // namespace airlock::admin
