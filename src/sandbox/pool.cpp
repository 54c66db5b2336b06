#include "sandbox/pool.h"

#include <algorithm>

#include "base/files.h"
#include "base/random.h"
#include "sandbox/validation.h"
#include "sandbox/warming.h"

namespace airlock::sandbox {
namespace {

constexpr Duration kKeptUnused = 10min;
// A create is followed at once by its first commands, which a refill must not compete with.
constexpr Duration kCalm = 500ms;

// An emulator is slow the first time that it meets any code, so the guest goes through what it will be asked
// for.
Task<> make_guest(Host& host, Path folder, const LaunchSpec& launch_spec, std::unique_ptr<Instance>& guest) {
  guest = co_await Instance::prepare(host, folder, launch_spec, random_id(kSandboxIdPrefix), std::nullopt);
  co_await guest->start(launch_spec);
  co_await run_idle_commands(guest->agent());
  co_await guest->pause();
  co_await guest->wake();
  co_await run_idle_commands(guest->agent());
  co_await guest->pause();
  co_await guest->agent().refill_spare_sockets();
}

Task<> create_and_fill(const Path& folder, Task<> fill) {
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  co_await with_timeout(5min, "the pool's refill", std::move(fill));
}

Task<> clear_unless_kept(const Path& folder, const bool& kept) {
  if (!kept) co_await clear_machine(folder);
}

}  // namespace

std::unique_ptr<Instance> Pool::take(const LaunchSpec& launch_spec) {
  if (size_ == 0) return nullptr;
  Bucket& bucket = buckets_[launch_spec.folder.value()];
  bucket.launch_spec = launch_spec;
  bucket.last_asked = SteadyClock::now();
  host_.spare_shims.note_demand(network_mib_for(host_, launch_spec));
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
    const auto asked = host_.spare_shims.last_asked;
    if (const auto error = co_await attempt(discard_result(race(refill(), drained_.wait())))) {
      report(std::string("cannot refill the pool: ") + error->what());
      co_await sleep_for(10s);
    }
    if (asked == host_.spare_shims.last_asked) co_await race(host_.spare_shims.asked.wait(), sleep_for(1min));
  }
}

// Only the holder of the lock removes a bucket.
Task<> Pool::refill() {
  const auto lock = co_await tending_.lock();
  for (;;) {
    for (auto& [snapshot, bucket] : buckets_) {
      if (elapsed_since(bucket.last_asked) > kKeptUnused) bucket.wanted = 0;
    }
    co_await shield(drop_surplus());
    const auto short_of = std::ranges::find_if(
        buckets_, [](const auto& entry) { return entry.second.ready.size() < entry.second.wanted; });
    if (elapsed_since(host_.spare_shims.last_asked) <= kKeptUnused &&
        host_.spare_shims.ready.size() < size_) {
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
  std::vector<std::unique_ptr<Instance>> guests;
  for (auto& [snapshot, bucket] : buckets_) {
    for (; bucket.ready.size() > bucket.wanted; bucket.ready.pop_back())
      guests.push_back(std::move(bucket.ready.back()));
  }
  std::erase_if(buckets_, [](const auto& entry) { return entry.second.wanted == 0; });
  std::vector<std::unique_ptr<vm::Shim>> shims;
  if (elapsed_since(host_.spare_shims.last_asked) > kKeptUnused) shims.swap(host_.spare_shims.ready);
  for (const auto& guest : guests) co_await discard_shim(guest->shim());
  for (const auto& shim : shims) co_await discard_shim(*shim);
}

Task<> Pool::wait_until_idle(Duration longest_for_cpu) const {
  const auto begun = SteadyClock::now();
  while (starts_.count() > 0 || elapsed_since(starts_.last_left()) < kCalm ||
         (elapsed_since(begun) < longest_for_cpu && !host_has_idle_cpu()))
    co_await sleep_for(100ms);
}

// `fill` makes something in a new folder, and says whether it has been kept. However else it ends, nothing is
// left.
Task<> Pool::with_new_folder(std::function<Task<>(const Path&, bool& kept)> fill) {
  const Path folder = host_.layout.daemon_scratch() / random_id("run-");
  bool kept = false;
  co_await finally(create_and_fill(folder, fill(folder, kept)), clear_unless_kept(folder, kept));
}

Task<> Pool::add_shim(const Path& folder, bool& kept) {
  SpareShims& spares = host_.spare_shims;
  const uint64_t network_mib = spares.network_mib;
  auto shim = co_await start_shim(host_, folder, network_mib, std::nullopt);
  kept = network_mib == spares.network_mib;
  if (kept) spares.ready.push_back(std::move(shim));
}

Task<> Pool::add_guest(Path snapshot, const Path& folder, bool& kept) {
  Bucket& bucket = buckets_.at(snapshot);
  const LaunchSpec launch_spec = bucket.launch_spec;
  std::unique_ptr<Instance> guest;
  if (const auto error = co_await attempt(make_guest(host_, folder, launch_spec, guest))) {
    // Its snapshot may have been pruned. The next create says whether it is wanted still.
    bucket.wanted = 0;
    throw Error(*error);
  }
  bucket.ready.push_back(std::move(guest));
  kept = true;
}

Task<> Pool::drain(std::optional<std::string> image) {
  for (auto& [snapshot, bucket] : buckets_) {
    if (!image || bucket.launch_spec.image == image) bucket.wanted = 0;
  }
  if (!image) host_.spare_shims.last_asked = SpareShims().last_asked;
  drained_.notify_all();
  const auto lock = co_await tending_.lock();
  co_await shield(drop_surplus());
}

}  // namespace airlock::sandbox
