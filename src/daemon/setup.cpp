#include "daemon/setup.h"

#include <sys/stat.h>

namespace airlock::daemon {

void set_up(const Path& home, const SetupOptions& options,
            const std::function<void(std::string_view)>& progress) {
  const store::Layout layout(home);
  layout.create_folders();
  // The image's files must get their usual modes, whatever the operator's own mask is.
  ::umask(022);
  image::provide_base_template(layout, options, progress);
}

}  // namespace airlock::daemon
