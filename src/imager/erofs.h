// Uncompressed EROFS images, from and to a Tree. Debian 12's mkfs.erofs reads only a real folder, in which
// none but root can give files their owners, and it cannot add to an image. The format is that of the
// kernel's fs/erofs/erofs_fs.h.
#pragma once

#include <array>

#include "imager/layer.h"

namespace airlock::imager::erofs {

// The same tree always gives the same bytes. `file` must be empty.
void write(const Node& root, int file);
// Lays a layer that write() has made over the tree, as the guest's overlay would. The layer must outlive the
// tree.
void read(std::string_view layer, Tree& tree, Budget& budget);

struct XattrPrefix {
  std::string_view text;
  uint8_t index;
};
inline constexpr std::array<XattrPrefix, 5> kXattrPrefixes{{{"user.", 1},
                                                            {"system.posix_acl_access", 2},
                                                            {"system.posix_acl_default", 3},
                                                            {"trusted.", 4},
                                                            {"security.", 6}}};
// Null for a name that the format has no place for.
const XattrPrefix* xattr_prefix_of(std::string_view name);

}  // namespace airlock::imager::erofs
