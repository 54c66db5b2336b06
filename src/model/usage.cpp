#include "model/usage.h"

namespace airlock {
namespace {

// The clock may have been set back, or be another host's.
uint64_t time_between(int64_t start, int64_t end) { return std::max<int64_t>(end - start, 0); }

uint64_t rise_from(uint64_t earlier, uint64_t later) { return later - std::min(earlier, later); }

}  // namespace

void StoredUsageRecord::advance(const SandboxRecord& record, const std::optional<UsageReading>& reading,
                                int64_t now) {
  const bool is_first = sandbox.empty();
  sandbox = record.id;
  name = record.name;
  labels = record.labels;
  template_name = record.template_name;
  created_at = record.created_at;
  if (is_first) {
    updated_at = record.guest_started_at.value_or(now);
    latest.disk_mib = reading ? reading->disk_mib : 0;
  }
  totals.disk_mib_ms += latest.disk_mib * time_between(updated_at, now);
  if (reading) {
    const bool is_same_guest = reading->guest == latest.guest;
    const UsageReading before = is_same_guest ? latest : UsageReading();
    const uint64_t guest_ms =
        time_between(is_same_guest ? updated_at : record.guest_started_at.value_or(now), now);
    totals.guest_ms += guest_ms;
    totals.memory_mib_ms += guest_ms * record.memory_mib;
    totals.cpu_ms += rise_from(before.cpu_ms, reading->cpu_ms);
    totals.sent_bytes += rise_from(before.sent_bytes, reading->sent_bytes);
    totals.received_bytes += rise_from(before.received_bytes, reading->received_bytes);
    // A VMM that has just ended reads as 0.
    latest = {reading->guest, std::max(before.cpu_ms, reading->cpu_ms),
              std::max(before.sent_bytes, reading->sent_bytes),
              std::max(before.received_bytes, reading->received_bytes), reading->disk_mib};
  }
  updated_at = std::max(updated_at, now);
}

}  // namespace airlock
