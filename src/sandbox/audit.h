// Reads the audit records that a sandbox's shims have spooled.
#pragma once

#include <vector>

#include "base/stream.h"

namespace airlock::sandbox {

class AuditReader {
 public:
  // It goes on working after the sandbox's folder has been removed. `offset` is 0 or an earlier offset().
  AuditReader(const Path& file, int64_t offset);

  // Each record is a line of JSON. Fewer than `limit` means that there are no more for now.
  Task<std::vector<std::string>> read(size_t limit);
  int64_t offset() const { return offset_; }
  // Returns when records may have been added since the last read.
  Task<> wait_for_more();

 private:
  Fd file_;
  int64_t offset_;
  std::optional<FdStream> changes_;
};

}  // namespace airlock::sandbox
