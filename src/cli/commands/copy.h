#pragma once

#include "client/client.h"

namespace airlock::cli {

// A --copy option.
struct Placement {
  // Throws unless it is SRC:DST with a source that exists.
  static Placement parse(const std::string& text);
  // A folder's contents end up in DST, whether or not that exists. A file becomes DST, or goes into it if it
  // is a folder.
  void apply(const client::Client& client, const std::string& sandbox, const std::string& owner) const;

  std::string source;
  std::string destination;
};

// Copies a folder's contents into the top folder of a volume.
void fill_volume(const client::Client& client, const std::string& volume, const Path& folder);

}  // namespace airlock::cli
