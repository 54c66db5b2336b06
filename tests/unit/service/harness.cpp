#include "harness.h"

#include "base/digest.h"
#include "store/catalog/sqlite.h"
#include "store/storage.h"
#include "virtual_time.h"

namespace airlock::test {
namespace {

OwnedFolder fast_scratch_folder() {
  const bool has_room = fs::is_directory("/dev/shm") && fs::space("/dev/shm").available > 4 * kGiB;
  return has_room ? OwnedFolder::temporary("/dev/shm") : scratch_folder();
}

Task<> start_and_run(Daemon& daemon, const std::function<Task<>(Daemon&)>& scenario) {
  co_await daemon.service.start();
  co_await scenario(daemon);
  co_await daemon.expect_consistency();
}

Task<> serve_scenario(store::Layout layout, service::ServiceOptions options, FakeBackend& backend,
                      const std::function<Task<>(Daemon&)>& scenario) {
  service::Service service(layout, backend, options, co_await this_executor);
  Daemon daemon{layout, backend, service};
  co_await finally(start_and_run(daemon, scenario), service.shut_down());
}

std::set<std::string> names_in(const Path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

}  // namespace

StateFolder::StateFolder() : folder_(fast_scratch_folder()) {
  const store::Layout layout(path());
  layout.create_folders();
  const std::string image = sha256("image");
  write_file(layout.layer(image), "image");
  store::Catalog catalog(layout.catalog());
  catalog.set_host_setting("kernel", "fake");
  catalog.save(TemplateRecord{.project = kDefaultProject, .name = kBaseTemplate, .image = image});
}

StateFolder::StateFolder(const Path& copy_of) : folder_(fast_scratch_folder()) {
  for (const auto& entry : fs::recursive_directory_iterator(copy_of)) {
    const Path target = path() / entry.path().lexically_relative(copy_of);
    if (entry.is_symlink()) {
      fs::copy_symlink(entry, target);
    } else if (entry.is_directory()) {
      fs::create_directory(target);
    } else if (target.filename() != "catalog.db-shm") {
      // Closing a file of the catalog would drop this process's locks on it, which no other process contends
      // for.
      clone_file(entry, target);
      fs::last_write_time(target, entry.last_write_time());
    }
  }
}

void StateFolder::run(const std::function<Task<>(Daemon&)>& scenario,
                      const std::function<void()>& between_steps) const {
  FakeBackend backend;
  run_in_virtual_time(serve_scenario(store::Layout(path()), options, backend, scenario), between_steps);
}

Task<SandboxHandle> Daemon::fork(SandboxHandle parent, service::SandboxOverrides overrides) {
  const auto result = (co_await service.launcher().fork(kOperator, parent, {overrides})).at(0);
  if (const auto* error = std::get_if<Error>(&result)) throw Error(*error);
  co_return std::get<SandboxHandle>(result);
}

std::shared_ptr<FakeGuest> Daemon::guest_of(const SandboxHandle& sandbox) {
  for (const auto& guest : backend.guests()) {
    if (guest->state.memory.hostname == sandbox->record().id) return guest;
  }
  return nullptr;
}

std::vector<std::string> Daemon::events_of(const std::string& id) {
  std::vector<std::string> events;
  for (const auto& event : service.events().after(kDefaultProject, 0, SIZE_MAX)) {
    if (event.id == id) events.push_back(fmt::format("{}: {}", event.type, name_of(event.cause.kind)));
  }
  return events;
}

Task<> Daemon::expect_consistency() {
  // Time for what goes on in the background.
  backend.before_operation = [](std::string_view) {};
  co_await sleep_for(15s);
  std::set<std::string> ids;
  Footprint used;
  store::Catalog catalog(layout.catalog());
  for (const SandboxRecord& stored : catalog.all_sandboxes()) {
    SCOPED_TRACE(
        fmt::format("sandbox {}, which is {}", stored.name.value_or(stored.id), name_of(stored.state)));
    ids.insert(stored.id);
    const SandboxHandle sandbox = co_await service.sandboxes().find_by_id(stored.id);
    if (!sandbox) fail(Code::internal, "the catalog has {}, and the daemon does not", stored.id);
    EXPECT_EQ(encode(sandbox->record()), encode(stored));
    EXPECT_THAT(names_in(layout.sandboxes() / stored.id), ElementsAre(stored.folder));
    const auto guest = guest_of(sandbox);
    EXPECT_EQ(guest != nullptr, stored.has_guest());
    if (guest) {
      EXPECT_EQ(guest->state.cpu_runs && !guest->state.memory.is_frozen, stored.state == State::running);
      EXPECT_EQ(guest->state.rulebook.value_or(policy::Rulebook()).policy.allow, stored.policy.allow);
    }
    const auto events = events_of(stored.id);
    EXPECT_THAT(events.at(0), testing::StartsWith("sandbox.created"));
    EXPECT_EQ(events.back().starts_with("sandbox.suspended"), stored.state == State::suspended);
    used.cpus += stored.has_guest() ? stored.cpus : 0;
  }
  EXPECT_EQ(names_in(layout.sandboxes()), ids);
  EXPECT_EQ((co_await service.usage_of(kDefaultProject)).sandboxes, ids.size());
  EXPECT_EQ((co_await service.usage_of(kDefaultProject)).cpus, used.cpus);
  store::SqliteDatabase database(layout.catalog());
  for (const auto resource :
       {&Footprint::sandboxes, &Footprint::cpus, &Footprint::memory_mib, &Footprint::disk_mib})
    EXPECT_EQ(store::stored_usage(database, kDefaultProject).*resource,
              (co_await service.usage_of(kDefaultProject)).*resource);
  EXPECT_EQ(std::ranges::count_if(backend.guests(),
                                  [](const auto& guest) { return !guest->state.ends_with_daemon; }),
            used.cpus);
  ids.clear();
  for (const auto& snapshot : catalog.all_snapshots()) ids.insert(snapshot.id);
  EXPECT_EQ(names_in(layout.snapshots()), ids);
  ids.clear();
  for (const auto& volume : catalog.all_volumes()) {
    if (!volume.version.empty()) ids.insert(volume.version);
    EXPECT_TRUE(volume.writer ? catalog.find_sandbox(*volume.writer).has_value() : !volume.version.empty())
        << volume.name;
  }
  EXPECT_EQ(names_in(layout.volumes()), ids);
}

std::string fingerprint_of(const Path& folder) {
  std::string text;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    text += entry.path();
    if (entry.path().filename() == "fake-guest.json") text += read_file(entry);
    if (entry.path().filename() == "catalog.db-wal") text += std::to_string(entry.file_size());
  }
  return text;
}

Task<std::string> run_in(SandboxHandle sandbox, std::string script, std::optional<Idempotency> key) {
  const auto command =
      co_await sandbox->start_command(kOperator, {.argv = {"sh", "-c", script}, .follow = true}, key);
  std::string output;
  for (auto event = co_await command.next(); event.kind != vm::OutputEvent::exit;
       event = co_await command.next())
    output += event.bytes;
  co_return output;
}

Task<> write_to(SandboxHandle sandbox, std::string path, std::string content) {
  co_await sandbox->write({.path = path}, vm::source_of(content));
}

}  // namespace airlock::test
