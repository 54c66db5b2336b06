// Reads an audit log from a cursor on, through its segments and its latest file.
#pragma once

#include "audit/log.h"

namespace airlock::audit {

struct Filter {
  std::optional<int64_t> since;
  bool only_denied = false;
};

// All of its calls block.
class Reader {
 public:
  // `offset` is 0 or an earlier offset(). Throws invalid_request for any other.
  Reader(Log log, int64_t offset, Filter filter = {});

  // Up to `limit` records that pass the filter. It looks at no more than a few MiB, so there may be none
  // although the log goes on.
  std::vector<json::object> read(size_t limit);
  // Whether the log has no more whole records for now.
  bool is_at_end();
  int64_t offset() const { return offset_; }

 private:
  std::string_view unread() const { return std::string_view(block_).substr(offset_ - block_start_); }
  void load_block();
  bool passes(const json::object& record) const;

  Log log_;
  Filter filter_;
  int64_t offset_;
  int64_t block_start_;
  std::string block_;  // It ends with a whole line.
};

}  // namespace airlock::audit
