// Counts refusals that repeat, so that a client in a loop, or a guest that floods on purpose, takes little of
// the log. Traffic that was forwarded never comes here.
#pragma once

#include <map>
#include <vector>

#include "base/clock.h"
#include "model/audit_record.h"

namespace airlock::audit {

class Repeats {
 public:
  // Returns whether the record is to be listed. Otherwise it has been counted.
  bool admit(const AuditRecord& record, SteadyClock::time_point now);
  // Counts it with nothing but its kind and its verdict.
  void count_bare(const AuditRecord& record);

  bool has_counts() const { return !counts_.empty(); }
  // A record for each count since the last call. It has only the fields that all of those had in common.
  std::vector<AuditRecord> take_counts();

 private:
  void count(AuditRecord common);

  SteadyClock::time_point window_start_;
  size_t listed_ = 0;  // In this window, as are the next two.
  std::map<std::string, size_t> by_text_;
  std::map<std::string, size_t> by_host_;
  std::map<std::string, AuditRecord> counts_;
};

}  // namespace airlock::audit
