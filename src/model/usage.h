// What a sandbox has used in its whole life. The record outlives the sandbox.
#pragma once

#include "model/page.h"
#include "model/sandbox.h"

namespace airlock {

// These only ever rise, also across a suspend, a rollback or a move to another host.
struct UsageTotals {
  uint64_t guest_ms = 0;       // For how long the sandbox has had a guest, running or paused.
  uint64_t cpu_ms = 0;         // The CPU time of its VMMs.
  uint64_t memory_mib_ms = 0;  // The size of its memory, times `guest_ms`.
  // What its disk took up, with the blocks that it shares, times the time. It counts while suspended too.
  uint64_t disk_mib_ms = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  std::map<std::string, policy::TokenCount> tokens;  // By model.
};
BOOST_DESCRIBE_STRUCT(UsageTotals, (),
                      (guest_ms, cpu_ms, memory_mib_ms, disk_mib_ms, sent_bytes, received_bytes, tokens))

// One measurement of a guest. Its counts begin at 0 with each guest.
struct UsageReading {
  std::string guest;  // The name of the guest's folder.
  uint64_t cpu_ms = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t disk_mib = 0;
};
BOOST_DESCRIBE_STRUCT(UsageReading, (), (guest, cpu_ms, sent_bytes, received_bytes, disk_mib))

struct StoredUsageRecord {
  std::string sandbox;
  std::optional<std::string> name;
  StringMap labels;
  std::string template_name;
  int64_t created_at = 0;
  int64_t updated_at = 0;
  std::optional<int64_t> removed_at;
  UsageTotals totals;
  UsageReading latest;

  // Brings it up to `now`. Without a reading, only the disk has been in use since the last one.
  void advance(const SandboxRecord& record, const std::optional<UsageReading>& reading, int64_t now);
};
BOOST_DESCRIBE_STRUCT(StoredUsageRecord, (),
                      (sandbox, name, labels, template_name, created_at, updated_at, removed_at, totals,
                       latest))

struct UsageFilter {
  LabelFilter labels;
  int64_t updated_since = 0;
  std::optional<std::string> sandbox;  // An id.
};

}  // namespace airlock
