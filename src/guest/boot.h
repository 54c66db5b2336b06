// From the initramfs to the sandbox's root: an overlay of the read-only image and the sandbox's own disk.
#pragma once

namespace airlock::guest {

bool root_is_initramfs();
void boot();

}  // namespace airlock::guest
