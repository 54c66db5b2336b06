#include "shim/disk/space_reclaimer.h"

#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "base/units.h"

namespace airlock::shim {
namespace {

constexpr Duration kUsualDelay = 4s;
constexpr Duration kUrgentDelay = 200ms;
constexpr Duration kAgentTimeout = 60s;
// A smaller disk is not worth waking the guest for.
constexpr uint64_t kLeastAllocatedBytes = 8 * kMiB;
constexpr size_t kMostTrackedWrites = 100'000;

// The agent chose the extents, so each is cut down to what the file has.
void punch_data(int file, const Extents& extents) {
  const off_t size = ::lseek(file, 0, SEEK_END);
  for (const Extent& extent : extents) {
    if (extent.offset >= static_cast<uint64_t>(size)) continue;
    const off_t data = ::lseek(file, static_cast<off_t>(extent.offset), SEEK_DATA);
    const auto end = static_cast<off_t>(std::min<uint64_t>(extent.end(), size));
    if (data >= 0 && data < end)
      punch_hole(file, {static_cast<uint64_t>(data), static_cast<uint64_t>(end - data)});
  }
}

}  // namespace

Task<> SpaceReclaimer::run() {
  for (Duration last_took{};;) {
    while (!has_written_) co_await written_.wait();
    // A guest with a large disk spends at most a tenth of its time on this, or half if the disk is filling.
    const auto since = SteadyClock::now();
    while (elapsed_since(since) <
           (is_urgent_ ? std::max(kUrgentDelay, last_took) : std::max(kUsualDelay, 10 * last_took)))
      co_await sleep_for(kUrgentDelay);
    const auto begun = SteadyClock::now();
    // It fails for a guest that is paused, or whose agent is older than the call. The next write tries again.
    const auto error = co_await attempt(reclaim());
    last_took = error ? 0ms : std::min<Duration>(elapsed_since(begun), 3s);
  }
}

Task<> SpaceReclaimer::reclaim() {
  const auto lock = co_await reclaiming_.lock();
  if (!std::exchange(has_written_, false) || allocated_bytes(path_of(disk_)) < kLeastAllocatedBytes)
    co_return;
  if (has_gate_) {
    co_await punch_free_space();
  } else {
    co_await agent_.call(wire::TrimDisk{}, kAgentTimeout);
  }
}

Task<> SpaceReclaimer::punch_free_space() {
  written_since_question_.emplace();
  const ScopeExit stop_tracking([this] { written_since_question_.reset(); });
  wire::FreeSpace free = co_await agent_.call(wire::ListFreeSpace{}, kAgentTimeout);
  const auto lock = co_await punching_.lock();
  if (!written_since_question_) co_return;
  co_await run_in_child([&] { punch_data(disk_, without(free.extents, *written_since_question_)); });
}

Task<> SpaceReclaimer::before_write(const jail::WriteGate::Write& write) {
  const auto lock = co_await punching_.lock();
  if (!written_since_question_) co_return;
  // Unless this write can be noted, the answer to the question is of no use.
  auto written = std::exchange(written_since_question_, std::nullopt);
  const auto offset = write.offset();
  if (!offset || written->size() >= kMostTrackedWrites) co_return;
  if (!written->empty() && written->back().end() == *offset) {
    written->back().bytes += write.bytes;
  } else {
    written->push_back({*offset, write.bytes});
  }
  written_since_question_ = std::move(written);
}

void SpaceReclaimer::note_write(bool is_urgent) {
  is_urgent_ = is_urgent;
  if (!std::exchange(has_written_, true)) written_.notify_all();
}

}  // namespace airlock::shim
