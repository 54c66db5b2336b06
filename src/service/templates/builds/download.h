// The URL of an ADD. A sandbox of the template `base` fetches it, so that the build's policy, secrets and
// audit log apply as they do to a RUN. There is no I/O here.
#pragma once

#include "service/templates/builds/scope.h"

namespace airlock::service {

bool is_remote(std::string_view source);

struct Download {
  // `checksum` is empty, "sha256:" and a file's digest, or the start of a repository's commit id. Throws
  // invalid_request.
  static Download plan(const std::string& url, const std::string& checksum, bool keeps_git_folder);

  RunStep step;
  std::string path;  // Of the file or the checkout, in the step's layer.
  std::optional<std::string> sha256;
};

}  // namespace airlock::service
