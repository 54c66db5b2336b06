// The patterns of a .dockerignore file, or of COPY --exclude. There is no I/O here.
#pragma once

#include <string>
#include <vector>

#include "archive/tar.h"

namespace airlock {

class IgnoreFile {
 public:
  explicit IgnoreFile(std::string_view text);
  // `path` is relative to the build's folder. The last pattern that matches it, or a folder above it,
  // decides.
  Packing judge(std::string_view path) const;

 private:
  using Names = std::vector<std::string>;
  struct Pattern {
    Names names;
    bool is_exception;
  };

  std::vector<Pattern> patterns_;
};

}  // namespace airlock
