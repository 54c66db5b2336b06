// Where a container image is: in a registry, or at a path of this host. There is no I/O here.
#pragma once

#include <optional>
#include <string>

#include "base/os/fd.h"

namespace airlock::service {

// [REGISTRY/]REPOSITORY[:TAG][@DIGEST], with Docker's defaults filled in.
struct Reference {
  // Throws invalid_request.
  static Reference parse(std::string_view text);
  // Without the defaults, as people write it.
  std::string familiar() const;

  std::string registry;  // HOST[:PORT].
  std::string repository;
  std::string tag;
  std::string digest;
};

struct Source {
  // Also oci:FOLDER[:TAG], oci-archive:FILE[:TAG], docker-archive:FILE[:REFERENCE], or a path alone. Throws
  // invalid_request.
  static Source parse(std::string_view text);
  // The name of its template, unless another is chosen.
  std::string default_name() const;
  std::string str() const;

  std::optional<Reference> reference;
  std::string transport;  // Empty for a path alone.
  Path path;
  std::string selector;  // Which of the images there, with its ':'.
};

}  // namespace airlock::service
