// How the guest's root differs from its image. The overlay's upper layer says where to look, and the two
// trees are compared there, so a file that was only touched is no change. It blocks.
#pragma once

#include "base/os/fd.h"
#include "wire/agent.h"

namespace airlock::guest {

struct Trees {
  Path root;  // Without what is mounted on it.
  Path image;
  Path upper;
};

FileType type_of(mode_t mode);
wire::ChangeList list_changes(const Trees& trees, const wire::ListChanges& request);

}  // namespace airlock::guest
