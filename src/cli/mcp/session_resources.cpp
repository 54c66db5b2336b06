#include "cli/mcp/session_resources.h"

#include "base/clock.h"
#include "base/random.h"
#include "cli/ui/output.h"

namespace airlock::cli::mcp {
namespace {

constexpr size_t kMaxSnapshots = 32;
// For those that a killed server leaves behind.
constexpr Duration kSnapshotLifetime = std::chrono::days(7);

template <class Map>
auto& entry_named(Map& things, std::string_view kind, const std::string& name) {
  if (const auto found = things.find(name); found != things.end()) return found->second;
  Strings names;
  for (const auto& entry : things) names.push_back(entry.first);
  fail(Code::invalid_request, "you have no {} {}; you have: {}", kind, quote(name),
       names.empty() ? "none" : join(names, ", "));
}

template <class Call>
void remove_unless_gone(const client::Client& client, const Call& removal) {
  try {
    retrying(client, [&] { client.call(removal); });
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_not_found && error.code() != Code::snapshot_not_found) throw;
  }
}

}  // namespace

void SessionResources::require_room(size_t count) const {
  if (count > options_.max_sandboxes - sandboxes_.size())
    fail(Code::insufficient_resources, "you may have {} sandboxes at once: remove one first",
         options_.max_sandboxes);
}

void SessionResources::add(const std::string& name, std::unique_ptr<Lease> lease) {
  if (options_.keep) {
    lease->keep();
    print_notice(fmt::format("keeping {} as sandbox {}", name, lease->id()));
  }
  plan_.arrange_return_of_work(*lease);
  sandboxes_[name] = std::move(lease);
}

SandboxRef SessionResources::find_locked(const std::string& sandbox) {
  if (closed_) fail(Code::wrong_state, "the server is ending");
  if (sandbox == kFirstSandbox && !sandboxes_.contains(sandbox)) {
    require_room(1);
    add(sandbox, plan_.make());
  }
  const auto& lease = entry_named(sandboxes_, "sandbox", sandbox);
  return {lease->client(), lease->id(), lease->sandbox().user};
}

SandboxRef SessionResources::find(const std::string& sandbox) {
  const std::scoped_lock lock(mutex_);
  return find_locked(sandbox);
}

Strings SessionResources::fork(const std::string& sandbox, size_t count) {
  const std::scoped_lock lock(mutex_);
  const SandboxRef parent = find_locked(sandbox);
  require_room(count);
  // The children of a try that was cut off are held by nobody, and so go by themselves.
  const auto results =
      parent.call(api::kForkSandbox(parent.id), {.count = count, .lease_ms = lease_ms_for(parent.client)})
          .items;
  std::vector<std::unique_ptr<Lease>> children;
  for (const auto& result : results) {
    if (result.sandbox) children.push_back(std::make_unique<Lease>(parent.client, *result.sandbox));
  }
  // All or none.
  for (const auto& result : results) {
    if (result.error) fail(Code::internal, "{}", result.error->message);
  }

  Strings names;
  for (auto& child : children)
    add(names.emplace_back(fmt::format("fork-{}", ++forks_made_)), std::move(child));

  return names;
}

std::string SessionResources::snapshot(const std::string& sandbox) {
  const std::scoped_lock lock(mutex_);
  if (snapshots_.size() == kMaxSnapshots)
    fail(Code::insufficient_resources, "you may have {} snapshots at once: remove one first", kMaxSnapshots);
  const SandboxRef source = find_locked(sandbox);
  // With a name, so that a retry finds the snapshot of a try whose reply was lost.
  const std::string name = random_id("mcp-");
  api::Snapshot made;
  try {
    made = source.call(api::kCreateSnapshot(source.id),
                       {.name = name, .ttl_ms = options_.keep ? 0 : kSnapshotLifetime.count()});
  } catch (const Error& error) {
    if (error.code() != Code::name_taken) throw;
    made = source.call(api::kGetSnapshot(name));
  }

  return snapshots_.emplace(fmt::format("snapshot-{}", ++snapshots_made_), SandboxRef{source.client, made.id})
      .first->first;
}

void SessionResources::roll_back(const std::string& sandbox, const std::string& snapshot) {
  const std::scoped_lock lock(mutex_);
  const api::RollBackSandbox body{entry_named(snapshots_, "snapshot", snapshot).id};
  const SandboxRef target = find_locked(sandbox);
  target.call(api::kRollBackSandbox(target.id), body);
}

void SessionResources::remove(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  if (name.starts_with("snapshot")) {
    const SandboxRef& snapshot = entry_named(snapshots_, "snapshot", name);
    remove_unless_gone(snapshot.client, api::kRemoveSnapshot(snapshot.id));
    snapshots_.erase(name);
  } else {
    entry_named(sandboxes_, "sandbox", name);
    const auto lease = std::move(sandboxes_.extract(name).mapped());
    lease->end();
    // The model's own removal overrides --keep, but not a sandbox that was kept for its work.
    if (!lease->has_unsaved_work()) remove_unless_gone(lease->client(), api::kRemoveSandbox(lease->id()));
  }
}

void SessionResources::close() noexcept {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  sandboxes_.clear();
  try {
    for (const auto& [name, snapshot] : std::exchange(snapshots_, {})) {
      if (!options_.keep) remove_unless_gone(snapshot.client, api::kRemoveSnapshot(snapshot.id));
    }
  } catch (const std::exception& error) {
    report(error.what());
  }
}

}  // namespace airlock::cli::mcp
