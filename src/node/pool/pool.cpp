#include "node/pool/pool.h"

#include <algorithm>

#include "base/os/files.h"
#include "base/random.h"
#include "model/validation.h"
#include "node/pool/warming.h"

namespace airlock::node {
namespace {

// The pool keeps this many even when the host is short of memory.
constexpr size_t kSmallestPool = 2;
constexpr size_t kDiscardsAtOnce = 8;
constexpr Duration kMemoryCheckInterval = 2s;
// A create is followed at once by its first commands, which a refill must not compete with.
constexpr Duration kRefillDelay = 500ms;
// A new guest stays awake until its kernel's periodic work has run once, and so has been warmed too.
constexpr Duration kSettlingTime = 2500ms;

// An emulator is slow the first time that it meets any code, so the guest goes through what it will be asked
// for.
Task<> make_guest(Node& node, Path folder, const LaunchSpec& launch_spec, std::unique_ptr<Guest>& guest) {
  guest = co_await node.prepare_guest(folder, launch_spec, "sandbox", std::nullopt);
  co_await guest->start(launch_spec);
  co_await run_idle_commands(guest->agent());
  co_await guest->pause();
  guest->set_hostname(random_id(kSandboxIdPrefix));
  co_await guest->wake();
  co_await run_idle_commands(guest->agent());
}

Task<> create_and_fill(const Path& folder, Task<> fill) {
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  co_await with_timeout(5min, "the pool's refill", std::move(fill));
}

Task<> clear_unless_kept(Shims& shims, const Path& folder, const bool& kept) {
  if (!kept) co_await shims.clear_folder(folder);
}

}  // namespace

std::unique_ptr<Guest> Pool::take(const LaunchSpec& launch_spec) {
  if (size_ == 0) return nullptr;
  Bucket& bucket = buckets_[launch_spec.folder.value()];
  bucket.launch_spec = launch_spec;
  bucket.demand.note_request();
  node_.shims().announce_demand();
  if (bucket.ready.empty()) return nullptr;
  auto guest = std::move(bucket.ready.front());
  bucket.ready.pop_front();
  return guest;
}

size_t Pool::ready_count() const {
  size_t count = 0;
  for (const auto& [snapshot, bucket] : buckets_) count += bucket.ready.size();
  return count;
}

// The pool grows while half of the host's memory is available, and shrinks once less than a third is. It
// gives back a quarter of its guests at a time, and then looks again.
size_t Pool::affordable_count(size_t present) const {
  const uint64_t percent = node_.measure_memory().available_percent;
  if (percent >= 50) return size_;
  return std::clamp(percent >= 33 ? present : present * 3 / 4, std::min(kSmallestPool, size_), size_);
}

size_t Pool::wanted_spare_shims() const {
  return std::min(affordable_count(node_.shims().spare_count()), node_.shims().demand().largest_burst());
}

// A guest that nobody has used takes far less than its size.
bool Pool::has_memory_for(const Bucket& bucket) const {
  return node_.measure_memory().available_mib >
         std::min(bucket.launch_spec.size.memory_mib, kDefaultSize.memory_mib);
}

// Each kind gets one guest in turn, beginning with the kind that was asked for last.
void Pool::share_out(size_t count) {
  std::vector<Bucket*> kinds;
  for (auto& [snapshot, bucket] : buckets_) kinds.emplace_back(&bucket)->wanted = 0;
  std::ranges::sort(kinds, std::greater(), [](const Bucket* kind) { return kind->demand.last_request(); });
  while (count > 0 && !kinds.empty()) {
    std::erase_if(kinds, [](const Bucket* kind) { return kind->wanted >= kind->demand.largest_burst(); });
    for (size_t i = 0; i < kinds.size() && count > 0; ++i, --count) ++kinds[i]->wanted;
  }
}

Task<> Pool::run() {
  while (size_ > 0) {
    if (const auto error = co_await attempt(discard_result(race(refill(), drained_.wait())))) {
      report(std::string("cannot refill the pool: ") + error->what());
      co_await sleep_for(10s);
    }
    const bool is_in_use = !buckets_.empty() || wanted_spare_shims() > 0 || node_.shims().spare_count() > 0;
    co_await race(node_.shims().wait_for_demand(),
                  is_in_use ? sleep_for(kMemoryCheckInterval) : wait_forever());
  }
}

// Only the holder of the lock removes a bucket.
Task<> Pool::refill() {
  const auto lock = co_await refill_mutex_.lock();
  for (auto last_added = SteadyClock::now();;) {
    co_await shield(pause_settled_guests());
    co_await shield(drop_surplus());
    const auto short_of = std::ranges::find_if(buckets_, [&](const auto& entry) {
      return entry.second.ready.size() < entry.second.wanted && has_memory_for(entry.second);
    });
    if (node_.shims().spare_count() < wanted_spare_shims()) {
      if (!co_await wait_until_idle({})) continue;
      co_await with_new_folder(std::bind_front(&Pool::add_shim, this));
    } else if (short_of != buckets_.end()) {
      // Not for ever, or one background job would keep the pool empty.
      if (!co_await wait_until_idle(last_added + 5s)) continue;
      co_await with_new_folder(std::bind_front(&Pool::add_guest, this, short_of->first));
    } else {
      co_return;
    }
    last_added = SteadyClock::now();
  }
}

// Each is out of the pool meanwhile, since a guest takes one operation at a time.
Task<> Pool::pause_settled_guests() {
  const auto has_settled = [](const auto& guest) {
    return guest->is_awake() && guest->running_for() >= kSettlingTime;
  };
  for (auto& [snapshot, bucket] : buckets_) {
    for (auto found = std::ranges::find_if(bucket.ready, has_settled); found != bucket.ready.end();
         found = std::ranges::find_if(bucket.ready, has_settled)) {
      auto guest = std::move(*found);
      bucket.ready.erase(found);
      if (co_await try_to("pause a pooled guest", guest->pause())) {
        bucket.ready.push_front(std::move(guest));
      } else {
        co_await discard_shim(guest->shim());
      }
    }
  }
}

Task<> Pool::drop_surplus() {
  share_out(affordable_count(ready_count()));
  std::vector<std::unique_ptr<Guest>> guests;
  for (auto& [snapshot, bucket] : buckets_) {
    for (; bucket.ready.size() > bucket.wanted; bucket.ready.pop_back())
      guests.push_back(std::move(bucket.ready.back()));
  }
  std::erase_if(buckets_, [](const auto& entry) {
    return entry.second.ready.empty() && entry.second.demand.largest_burst() == 0;
  });
  TaskGroup discards(co_await this_executor);
  for (const auto& guest : guests) {
    co_await discards.drain(kDiscardsAtOnce - 1);
    discards.spawn(discard_shim(guest->shim()));
  }
  co_await discards.drain();
  co_await node_.shims().discard_spares(wanted_spare_shims());
}

// Returns false if it is time to look at the host's memory again first.
Task<bool> Pool::wait_until_idle(SteadyClock::time_point needs_idle_cpu_until) const {
  for (const auto begun = SteadyClock::now(); elapsed_since(begun) < kMemoryCheckInterval;) {
    if (starts_.count() == 0 && elapsed_since(starts_.last_left()) >= kRefillDelay &&
        (SteadyClock::now() >= needs_idle_cpu_until || host_has_idle_cpu()))
      co_return true;
    co_await sleep_for(100ms);
  }
  co_return false;
}

// `fill` makes something in a new folder, and says whether it has been kept. However else it ends, nothing is
// left.
Task<> Pool::with_new_folder(std::function<Task<>(const Path&, bool& kept)> fill) {
  const Path folder = node_.layout().daemon_scratch() / random_id("run-");
  bool kept = false;
  co_await finally(create_and_fill(folder, fill(folder, kept)),
                   clear_unless_kept(node_.shims(), folder, kept));
}

Task<> Pool::add_shim(const Path& folder, bool& kept) { kept = co_await node_.shims().add_spare(folder); }

Task<> Pool::add_guest(Path snapshot, const Path& folder, bool& kept) {
  Bucket& bucket = buckets_.at(snapshot);
  const LaunchSpec launch_spec = bucket.launch_spec;
  std::unique_ptr<Guest> guest;
  if (const auto error = co_await attempt(make_guest(node_, folder, launch_spec, guest))) {
    // Its snapshot may have been pruned. The next create says whether it is wanted still.
    bucket.demand = {};
    throw Error(*error);
  }
  bucket.ready.push_back(std::move(guest));
  kept = true;
}

Task<> Pool::drain(std::optional<LayerDigests> image) {
  for (auto& [snapshot, bucket] : buckets_) {
    if (!image || bucket.launch_spec.layers == image) bucket.demand = {};
  }
  if (!image) node_.shims().demand() = {};
  drained_.notify_all();
  const auto lock = co_await refill_mutex_.lock();
  co_await shield(drop_surplus());
}

}  // namespace airlock::node
