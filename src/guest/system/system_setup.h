// What systemd and udev do for a stock Debian server when it starts: devices, kernel filesystems and limits.
#pragma once

namespace airlock::guest {

// A step that fails is reported and left out, since an image may have anything in its way.
void set_up_system();

}  // namespace airlock::guest
