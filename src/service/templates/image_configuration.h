// The configuration of a container image, which is a stranger's.
#pragma once

#include "model/template.h"

namespace airlock::service {

struct ImageConfiguration {
  // Throws image_invalid, with the cause, also if this host cannot run the image.
  static ImageConfiguration parse(std::string_view text);

  TemplateRecord record;             // With the image's settings, and the `diff_ids` of its layers.
  std::vector<std::string> folders;  // Docker makes these if the image lacks them.
};

}  // namespace airlock::service
