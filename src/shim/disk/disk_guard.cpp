#include "shim/disk/disk_guard.h"

#include <csignal>

#include <sys/statvfs.h>

#include "base/os/files.h"

namespace airlock::shim {
namespace {

constexpr Duration kPollInterval = 250ms;
// With less room, a pool is extended and a guest's freed space is reclaimed at once.
constexpr uint64_t kShortBytes = 3 * disk::kAmpleFreeBytes;
// A guest is continued only with this much more room than it was paused for, or it would be paused again.
constexpr uint64_t kResumeMarginBytes = 32 * kMiB;
constexpr uint64_t kLeastFreeWhenEnding = 32 * kMiB;

struct DiskUse {
  fs::file_time_type written_at = fs::file_time_type::min();
  uint64_t bytes = 0;
};

DiskUse measure_use(const std::vector<Fd>& disks) {
  DiskUse use;
  for (const Fd& disk : disks) {
    use.written_at = std::max(use.written_at, fs::last_write_time(path_of(disk.get())));
    use.bytes += allocated_bytes(path_of(disk.get()));
  }
  return use;
}

std::optional<jail::WriteGate> gate_of(jail::Jail& vmm, const std::vector<Fd>& disks,
                                       std::optional<std::string> never_remap) {
  Fd listener = vmm.take_write_listener();
  if (!listener) return std::nullopt;
  return jail::WriteGate(std::move(listener), disks, std::move(never_remap));
}

}  // namespace

DiskGuard::DiskGuard(std::vector<Fd> disks, disk::Space space, jail::Jail& vmm, VmmStopper& stopper,
                     const GuestAgent& agent, Health& health, std::optional<std::string> never_remap)
    : disks_(std::move(disks)),
      space_(std::move(space)),
      stopper_(stopper),
      health_(health),
      gate_(gate_of(vmm, disks_, std::move(never_remap))),
      reclaimer_(disks_.at(0).get(), agent, gate_.has_value()) {}

Task<> DiskGuard::run() {
  co_await both(reclaimer_.run(), keep_running("guard the guest's disk", [this] {
                  return gate_ ? guard_each_write() : guard_by_polling();
                }));
}

Task<> DiskGuard::guard_each_write() {
  for (;;) {
    const auto write = co_await gate_->next();
    // Also after a failure, since the VMM would wait for ever.
    const ScopeExit let_through([&] { gate_->let_through(write); });
    // Firecracker makes a write for each 4 KiB of a busy guest, so the usual case awaits nothing.
    if (reclaimer_.is_idle() && try_admit(write.bytes)) continue;
    co_await finally(admit(write.bytes), reclaimer_.before_write(write));
  }
}

// Without a gate, the guard learns of writes just after they have been made.
Task<> DiskGuard::guard_by_polling() {
  for (DiskUse use = measure_use(disks_);;) {
    co_await sleep_for(20ms);
    const DiskUse before = std::exchange(use, measure_use(disks_));
    if (use.written_at != before.written_at) co_await admit(use.bytes - std::min(use.bytes, before.bytes));
  }
}

// For a write that has room, soon after admit() has looked at the pool.
bool DiskGuard::try_admit(uint64_t bytes) {
  const auto now = SteadyClock::now();
  struct statvfs filesystem{};
  if (now > pool_trusted_until_ || ::fstatvfs(disks_[0].get(), &filesystem) != 0) return false;
  const uint64_t room = filesystem.f_bavail * filesystem.f_frsize;
  if (room < budget_.free_bytes_needed(bytes, now) + kResumeMarginBytes) return false;
  note_admitted(bytes, room);
  return true;
}

void DiskGuard::note_admitted(uint64_t bytes, uint64_t room) {
  budget_.record(bytes, SteadyClock::now());
  reclaimer_.note_write(room < kShortBytes);
}

Task<> DiskGuard::admit(uint64_t bytes) {
  const uint64_t needed = budget_.free_bytes_needed(bytes, SteadyClock::now());
  const uint64_t room = co_await measure_room();
  if (room >= needed + kResumeMarginBytes) allowance_ = 0;
  if (room < needed && !is_excused(bytes, room)) co_await pause_until(needed + kResumeMarginBytes, bytes);
  if (allowance_ >= bytes && !is_ending_) {
    allowance_ -= bytes;
    co_await sleep_for(Duration(bytes * 1000 / allowance_per_second_));
  }
  note_admitted(bytes, room);
}

bool DiskGuard::is_excused(uint64_t bytes, uint64_t room) const {
  return is_ending_ ? room >= kLeastFreeWhenEnding + bytes
                    : allowance_ >= bytes && allowance_ > 0 && room >= disk::kLeastFreeBytes + bytes;
}

Task<> DiskGuard::pause_until(uint64_t free_bytes, uint64_t bytes) {
  const auto begun = SteadyClock::now();
  allowance_ = 0;
  const auto stopped = stopper_.stop();
  health_.set_paused_for_space(true);
  const ScopeExit resume([&] {
    budget_.skip(elapsed_since(begun));
    health_.set_paused_for_space(false);
  });
  for (uint64_t room = 0; room < free_bytes && !is_excused(bytes, room); room = co_await measure_room())
    co_await sleep_for(kPollInterval);
}

Task<uint64_t> DiskGuard::measure_room() {
  if (space_.writable_bytes() < kShortBytes && SteadyClock::now() > next_pool_adjustment_ &&
      space_.pool_can_grow()) {
    if (const auto error = co_await attempt(run_in_child([this] { space_.adjust_pool(); }))) {
      report(std::string("cannot extend the storage pool: ") + error->what());
      next_pool_adjustment_ = SteadyClock::now() + 1s;
    }
  }
  if (space_.is_fully_allocated()) pool_trusted_until_ = SteadyClock::now() + 100ms;
  co_return space_.writable_bytes();
}

Task<> DiskGuard::allow_more_writes() {
  if (!health_.now().paused_for_space) co_return;
  const uint64_t room = space_.writable_bytes();
  if (room < disk::kLeastFreeBytes + (8 * kMiB)) {
    fail(Code::disk_full, "the host's disk has only {} free, so the sandbox stays paused: make room there",
         format_bytes(room));
  }
  allowance_ = (room - disk::kLeastFreeBytes) / 2;
  allowance_per_second_ = allowance_ / 30;
  co_await race(health_.wait_for_change({.known = health_.now().revision}), sleep_for(4 * kPollInterval));
}

}  // namespace airlock::shim
