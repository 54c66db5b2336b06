// The real service on a state folder of its own, with fake guests and virtual time.
#pragma once

#include "fakes/fake_backend.h"
#include "service/service.h"
#include "support.h"

namespace airlock::test {

using service::SandboxHandle;
using State = SandboxState;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): its strings are too short to be allocated.
inline const Actor kOperator{kDefaultProject, kOperatorName, Role::operator_};

// One run of a daemon.
struct Daemon {
  Task<SandboxHandle> create(service::CreateSpec spec = {}) {
    return service.launcher().create(kOperator, std::move(spec));
  }
  Task<SandboxHandle> create_named(std::string name) { return create({.overrides = {.name = name}}); }
  Task<SandboxHandle> find(std::string name) {
    return service.sandboxes().find(kDefaultProject, std::move(name));
  }
  Task<SandboxHandle> fork(SandboxHandle parent, service::SandboxOverrides overrides = {});
  Task<SnapshotRecord> snapshot(const SandboxHandle& sandbox, std::optional<std::string> name = {}) {
    return service.snapshots().create(kOperator, *sandbox, {std::move(name)});
  }
  Task<> roll_back(SandboxHandle sandbox, std::string snapshot) {
    return service.launcher().roll_back(kOperator, std::move(sandbox), std::move(snapshot),
                                        service::SnapshotUse::restore);
  }

  // The guest that has this sandbox's hostname. Null if none is alive.
  std::shared_ptr<FakeGuest> guest_of(const SandboxHandle& sandbox);
  // Such as "sandbox.paused: request", oldest first.
  std::vector<std::string> events_of(const std::string& id);
  // Checks that records, guests, folders, events and quotas all agree.
  Task<> expect_consistency();

  store::Layout layout;
  FakeBackend& backend;
  service::Service& service;
};

// A state folder that has been set up, in memory if the host has /dev/shm.
class StateFolder {
 public:
  StateFolder();
  // As a power cut would leave another, but with its guests still running.
  explicit StateFolder(const Path& copy_of);

  const Path& path() const { return folder_.path(); }
  // Starts a daemon, runs the scenario, checks consistency, and stops the daemon. Its guests run on.
  void run(const std::function<Task<>(Daemon&)>& scenario,
           const std::function<void()>& between_steps = nullptr) const;

  service::ServiceOptions options{.pool = 0};

 private:
  OwnedFolder folder_;
};

// The message of the Error that a task throws.
template <class T>
Task<std::string> failure_of(Task<T> task) {
  if constexpr (std::is_void_v<T>) {
    const auto error = co_await attempt(std::move(task));
    co_return error ? error->what() : "(no error)";
  } else {
    co_return co_await failure_of(discard_result(std::move(task)));
  }
}

// It changes whenever something in the state folder does.
std::string fingerprint_of(const Path& folder);

// Returns the command's output.
Task<std::string> run_in(SandboxHandle sandbox, std::string script, std::optional<Idempotency> key = {});
Task<> write_to(SandboxHandle sandbox, std::string path, std::string content);

}  // namespace airlock::test

// A test whose body is a coroutine, which gets a new state folder's `daemon`.
#define SERVICE_TEST(suite, name)                          \
  Task<> suite##_##name(Daemon& daemon);                   \
  TEST(suite, name) { StateFolder().run(suite##_##name); } \
  Task<> suite##_##name(Daemon& daemon)
