// The checks of `airlock doctor` on how well the host's kernel and CPU keep guests apart. Most follow
// Firecracker's guide to production hosts. None of them stops sandboxes from running.
#pragma once

#include "admin/doctor.h"

namespace airlock::admin {

// It reads only proc/ and sys/ under `root`.
std::vector<Finding> examine_hardening(const Path& root);

}  // namespace airlock::admin
