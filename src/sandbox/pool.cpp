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

Task<Path> make_scratch_folder(Host& host) {
  Path folder = host.layout.daemon_scratch() / random_id("run-");
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  co_return folder;
}

// An emulator is slow the first time that it meets any code, so the guest goes through what it will be asked
// for.
Task<> rehearse(Instance& guest, const Origin& origin, const store::Defaults& defaults) {
  co_await guest.start(origin);
  co_await run_idle_commands(guest.agent(), defaults);
  co_await guest.pause();
  co_await guest.wake();
  co_await run_idle_commands(guest.agent(), defaults);
  co_await guest.pause();
  co_await guest.agent().stock_up();
}

Task<> make_guest(Host& host, Path folder, const Origin& origin, const store::Defaults& defaults,
                  std::unique_ptr<Instance>& guest) {
  guest = co_await Instance::prepare(host, folder, origin, random_id(kSandboxIdPrefix), std::nullopt);
  co_await with_timeout(5min, "a guest to warm up", rehearse(*guest, origin, defaults));
}

}  // namespace

std::unique_ptr<Instance> Pool::take(const Origin& origin,
                                     std::shared_ptr<const store::TemplateRecord> source) {
  if (size_ == 0) return nullptr;
  Shelf& shelf = shelves_[origin.folder.value()];
  std::tie(shelf.origin, shelf.defaults, shelf.last_asked) =
      std::tuple(origin, source->defaults, SteadyClock::now());
  host_.spare_shims.note_demand(network_mib_for(host_, origin));
  if (shelf.ready.empty()) {
    want_one_more(shelf);
    return nullptr;
  }
  auto guest = std::move(shelf.ready.front());
  shelf.ready.pop_front();
  return guest;
}

// In a full pool, that is at the cost of the kind that has gone unused for longest.
void Pool::want_one_more(Shelf& shelf) {
  size_t total = 0;
  Shelf* stalest = nullptr;
  for (auto& [snapshot, each] : shelves_) {
    total += each.wanted;
    if (each.wanted > 0 && (stalest == nullptr || each.last_asked < stalest->last_asked)) stalest = &each;
  }
  if (total == size_ && stalest != nullptr) --stalest->wanted;
  ++shelf.wanted;
}

Task<> Pool::run() {
  while (size_ > 0) {
    const auto asked = host_.spare_shims.last_asked;
    if (const auto error = co_await attempt(tend())) {
      report(std::string("cannot refill the pool: ") + error->what());
      co_await sleep_for(10s);
    }
    if (asked == host_.spare_shims.last_asked) co_await race(host_.spare_shims.asked.wait(), sleep_for(1min));
  }
}

Task<> Pool::tend() {
  for (;;) {
    for (auto& [snapshot, shelf] : shelves_) {
      if (elapsed_since(shelf.last_asked) > kKeptUnused) shelf.wanted = 0;
    }
    co_await drop_surplus();
    const auto short_of = std::ranges::find_if(
        shelves_, [](const auto& entry) { return entry.second.ready.size() < entry.second.wanted; });
    if (elapsed_since(host_.spare_shims.last_asked) <= kKeptUnused &&
        host_.spare_shims.ready.size() < size_) {
      co_await add_shim();
    } else if (short_of != shelves_.end()) {
      co_await add_guest(short_of->first);
    } else {
      co_return;
    }
  }
}

Task<> Pool::drop_surplus() {
  std::vector<std::unique_ptr<Instance>> guests;
  for (auto& [snapshot, shelf] : shelves_) {
    for (; shelf.ready.size() > shelf.wanted; shelf.ready.pop_back())
      guests.push_back(std::move(shelf.ready.back()));
  }
  std::erase_if(shelves_, [](const auto& entry) { return entry.second.wanted == 0; });
  std::vector<std::unique_ptr<vm::Shim>> shims;
  if (elapsed_since(host_.spare_shims.last_asked) > kKeptUnused) shims.swap(host_.spare_shims.ready);
  for (const auto& guest : guests) co_await shield(discard_shim(guest->shim()));
  for (const auto& shim : shims) co_await shield(discard_shim(*shim));
}

Task<> Pool::wait_for_calm(Duration longest_for_cpu) const {
  const auto begun = SteadyClock::now();
  while (starts_.count() > 0 || elapsed_since(starts_.last_left()) < kCalm ||
         (elapsed_since(begun) < longest_for_cpu && !host_has_idle_cpu()))
    co_await sleep_for(100ms);
}

Task<> Pool::add_shim() {
  co_await wait_for_calm(0s);
  const auto turn = co_await tending_.lock();
  SpareShims& spares = host_.spare_shims;
  const uint64_t network_mib = spares.network_mib;
  const Path folder = co_await make_scratch_folder(host_);
  std::unique_ptr<vm::Shim> shim;
  const auto error =
      co_await attempt(shield(store_result(start_shim(host_, folder, network_mib, std::nullopt), shim)));
  if (!error && network_mib == spares.network_mib) co_return spares.ready.push_back(std::move(shim));
  co_await (shim ? discard_shim(*shim) : offload([&] { remove_tree(folder); }));
  if (error) throw Error(*error);
}

Task<> Pool::add_guest(Path snapshot) {
  const Shelf model{shelves_.at(snapshot).origin, shelves_.at(snapshot).defaults};
  // Not for ever, or one background job would keep the pool empty.
  co_await wait_for_calm(5s);
  if (available_memory_mib() < model.origin.size.memory_mib) co_return co_await sleep_for(10s);
  const auto turn = co_await tending_.lock();
  if (!shelves_.contains(snapshot)) co_return;
  const Path folder = co_await make_scratch_folder(host_);
  std::unique_ptr<Instance> guest;
  const auto error = co_await attempt(make_guest(host_, folder, model.origin, model.defaults, guest));
  Shelf& shelf = shelves_.at(snapshot);
  if (!error) co_return shelf.ready.push_back(std::move(guest));
  // Its snapshot may have been pruned. The next create says whether it is wanted still.
  shelf.wanted = 0;
  co_await (guest ? discard_shim(guest->shim()) : offload([&] { remove_tree(folder); }));
  throw Error(*error);
}

Task<> Pool::drain() {
  const auto turn = co_await tending_.lock();
  for (auto& [snapshot, shelf] : shelves_) shelf.wanted = 0;
  host_.spare_shims.last_asked = SpareShims().last_asked;
  co_await drop_surplus();
}

}  // namespace airlock::sandbox
