// The part of Lifecycle that measures guests for the sandbox's usage record. A guest is read regularly, and
// once more before it is ended. So only a guest that dies leaves something uncounted.
#include "base/os/files.h"
#include "base/units.h"
#include "service/sandboxes/lifecycle.h"

namespace airlock::service {
namespace {

constexpr Duration kReadingInterval = 1min;
constexpr Duration kReadingTimeout = 2s;

Task<UsageReading> measure_guest(std::shared_ptr<node::Guest> guest, Duration timeout) {
  const wire::VmmUsage vmm = co_await guest->shim().call(wire::MeasureVmm{}, {}, timeout);
  const Path folder = guest->shim().folder();
  const uint64_t disk_bytes = co_await offload([&] { return allocated_bytes(folder / vm::file::kDisk); });
  co_return UsageReading{folder.filename(), vmm.cpu_ms, vmm.sent_bytes, vmm.received_bytes,
                         (disk_bytes + kMiB - 1) / kMiB};
}

}  // namespace

Task<std::optional<UsageReading>> Lifecycle::read_usage(Duration timeout) {
  std::optional<UsageReading> reading;
  if (guest_) co_await try_to("measure " + record_.id, store_result(measure_guest(guest_, timeout), reading));
  co_return reading;
}

Task<> Lifecycle::store_usage() {
  const auto lock = co_await usage_mutex_.lock();
  const SandboxRecord record = record_;
  if (const auto reading = co_await read_usage(kReadingTimeout))
    co_await try_to("store the usage of " + record.id,
                    store_.query(&store::Catalog::store_usage, record, *reading));
}

Task<> Lifecycle::keep_usage_record() {
  for (;;) {
    while (!guest_) co_await wait_for_change(revision_);
    co_await sleep_for(kReadingInterval);
    co_await store_usage();
  }
}

}  // namespace airlock::service
