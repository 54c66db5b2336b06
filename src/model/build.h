// A build or an import of a template that has ended. docs/formats.md has the rules for stored records.
#pragma once

#include "base/json.h"

namespace airlock {

struct BuildRecord {
  std::string project;
  std::string id;
  std::string template_;
  std::optional<std::string> source;  // The image, if it was an import.
  std::string actor;
  int64_t started_at = 0;
  int64_t ended_at = 0;
  bool succeeded = false;
};
BOOST_DESCRIBE_STRUCT(BuildRecord, (),
                      (project, id, template_, source, actor, started_at, ended_at, succeeded))

}  // namespace airlock
