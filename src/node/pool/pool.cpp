#include "node/pool/pool.h"

#include <algorithm>

#include "base/os/files.h"
#include "base/random.h"
#include "model/validation.h"
#include "node/pool/warming.h"

namespace airlock::node {
namespace {

constexpr Duration kKeptUnused = 10min;
// A create is followed at once by its first commands, which a refill must not compete with.
constexpr Duration kRefillDelay = 500ms;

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
  co_await guest->pause();
  co_await guest->agent().refill_spare_sockets();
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
  bucket.last_asked = SteadyClock::now();
  node_.shims().note_demand(node_.network_mib_for(launch_spec));
  if (bucket.ready.empty()) {
    want_one_more(bucket);
    return nullptr;
  }
  auto guest = std::move(bucket.ready.front());
  bucket.ready.pop_front();
  return guest;
}

// In a full pool, that is at the cost of the kind that has gone unused for longest.
void Pool::want_one_more(Bucket& bucket) {
  size_t total = 0;
  Bucket* stalest = nullptr;
  for (auto& [snapshot, each] : buckets_) {
    total += each.wanted;
    if (each.wanted > 0 && (stalest == nullptr || each.last_asked < stalest->last_asked)) stalest = &each;
  }
  if (total == size_ && stalest != nullptr) --stalest->wanted;
  ++bucket.wanted;
}

Task<> Pool::run() {
  while (size_ > 0) {
    const auto asked = node_.shims().last_demand();
    if (const auto error = co_await attempt(discard_result(race(refill(), drained_.wait())))) {
      report(std::string("cannot refill the pool: ") + error->what());
      co_await sleep_for(10s);
    }
    if (asked == node_.shims().last_demand()) co_await race(node_.shims().wait_for_demand(), sleep_for(1min));
  }
}

// Only the holder of the lock removes a bucket.
Task<> Pool::refill() {
  const auto lock = co_await refill_mutex_.lock();
  for (;;) {
    for (auto& [snapshot, bucket] : buckets_) {
      if (elapsed_since(bucket.last_asked) > kKeptUnused) bucket.wanted = 0;
    }
    co_await shield(drop_surplus());
    const auto short_of = std::ranges::find_if(
        buckets_, [](const auto& entry) { return entry.second.ready.size() < entry.second.wanted; });
    if (wants_spare_shims() && node_.shims().spare_count() < size_) {
      co_await wait_until_idle(0s);
      co_await with_new_folder(std::bind_front(&Pool::add_shim, this));
    } else if (short_of != buckets_.end() &&
               available_memory_mib() > short_of->second.launch_spec.size.memory_mib) {
      // Not for ever, or one background job would keep the pool empty.
      co_await wait_until_idle(5s);
      co_await with_new_folder(std::bind_front(&Pool::add_guest, this, short_of->first));
    } else {
      co_return;
    }
  }
}

Task<> Pool::drop_surplus() {
  std::vector<std::unique_ptr<Guest>> guests;
  for (auto& [snapshot, bucket] : buckets_) {
    for (; bucket.ready.size() > bucket.wanted; bucket.ready.pop_back())
      guests.push_back(std::move(bucket.ready.back()));
  }
  std::erase_if(buckets_, [](const auto& entry) { return entry.second.wanted == 0; });
  for (const auto& guest : guests) co_await discard_shim(guest->shim());
  if (!wants_spare_shims()) co_await node_.shims().discard_spares();
}

Task<> Pool::wait_until_idle(Duration longest_for_cpu) const {
  const auto begun = SteadyClock::now();
  while (starts_.count() > 0 || elapsed_since(starts_.last_left()) < kRefillDelay ||
         (elapsed_since(begun) < longest_for_cpu && !host_has_idle_cpu()))
    co_await sleep_for(100ms);
}

// `fill` makes something in a new folder, and says whether it has been kept. However else it ends, nothing is
// left.
Task<> Pool::with_new_folder(std::function<Task<>(const Path&, bool& kept)> fill) {
  const Path folder = node_.layout().daemon_scratch() / random_id("run-");
  bool kept = false;
  co_await finally(create_and_fill(folder, fill(folder, kept)),
                   clear_unless_kept(node_.shims(), folder, kept));
}

bool Pool::wants_spare_shims() {
  const auto last_demand = node_.shims().last_demand();
  return last_demand && elapsed_since(*last_demand) <= kKeptUnused;
}

Task<> Pool::add_shim(const Path& folder, bool& kept) { kept = co_await node_.shims().add_spare(folder); }

Task<> Pool::add_guest(Path snapshot, const Path& folder, bool& kept) {
  Bucket& bucket = buckets_.at(snapshot);
  const LaunchSpec launch_spec = bucket.launch_spec;
  std::unique_ptr<Guest> guest;
  if (const auto error = co_await attempt(make_guest(node_, folder, launch_spec, guest))) {
    // Its snapshot may have been pruned. The next create says whether it is wanted still.
    bucket.wanted = 0;
    throw Error(*error);
  }
  bucket.ready.push_back(std::move(guest));
  kept = true;
}

Task<> Pool::drain(std::optional<LayerDigests> image) {
  for (auto& [snapshot, bucket] : buckets_) {
    if (!image || bucket.launch_spec.layers == image) bucket.wanted = 0;
  }
  if (!image) node_.shims().forget_demand();
  drained_.notify_all();
  const auto lock = co_await refill_mutex_.lock();
  co_await shield(drop_surplus());
}

}  // namespace airlock::node
