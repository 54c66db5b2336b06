#include "service/storage/backup.h"

#include <algorithm>
#include <thread>

#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "base/random.h"

namespace airlock::service {
namespace {

using State = SandboxState;
using Share = void(const Path& from, const Path& to);

// The most that a backup waits for a sandbox which does not answer.
constexpr Duration kAnswerTimeout = 5s;

// Returns false if the disk was written to meanwhile, so that the copy may be inconsistent. A reflink is
// made in one step.
bool copy_disk_if_still(node::DiskSpace& space, const Path& disk, const Path& to) {
  const auto room = space.promise_clone_of(disk);
  const auto written_at = fs::last_write_time(disk);
  // A file's time moves in ticks, so a write right after the last one would not show.
  if (!space.has_reflinks()) std::this_thread::sleep_for(20ms);
  clone_file(disk, to);
  return space.has_reflinks() || fs::last_write_time(disk) == written_at;
}

// The same for all that a cold boot needs.
bool copy_drives_if_still(node::DiskSpace& space, const SandboxRecord& sandbox, const Path& from,
                          const Path& into) {
  remove_tree(into);
  fs::create_directory(into);
  for (const vm::Drive& drive : node::drives_of(sandbox)) {
    if (drive.writable && !copy_disk_if_still(space, from / drive.file, into / drive.file)) return false;
    if (!drive.writable && drive.file != vm::file::kModules) share_file(from / drive.file, into / drive.file);
  }
  return true;
}

// What is removed meanwhile is left out.
void share_tree(const Path& from, const Path& to, Share* share) {
  fs::create_directories(to);
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(from, gone)) {
    const Path target = to / entry.path().filename();
    try {
      if (entry.is_symlink()) {
        fs::copy_symlink(entry, target);
      } else {
        entry.is_directory() ? share_tree(entry, target, share) : share(entry, target);
      }
    } catch (const std::exception&) {
      if (fs::exists(entry.path())) throw;
    }
  }
}

class BackupBuilder {
 public:
  BackupBuilder(BackupSources sources, WithoutMemory without_memory, Path folder)
      : sources_(sources), without_memory_(std::move(without_memory)), copy_(std::move(folder)) {}

  Task<> run() {
    co_await offload_bulk([&] { copy_catalog_and_shared_files(); });
    for (const auto& snapshot : co_await offload([&] { return catalog_->all_snapshots(); }))
      co_await add(snapshot);
    const auto sandboxes = co_await offload([&] { return catalog_->all_sandboxes(); });
    const auto volumes = co_await offload([&] { return catalog_->all_volumes(); });
    // Side by side, so that many which do not answer take no longer than one.
    TaskGroup checks(co_await this_executor);
    for (const auto& sandbox : sandboxes) checks.spawn(check_responsive(sandbox.id));
    co_await checks.run_with(checks.drain());
    for (const auto& sandbox : sandboxes) co_await add(sandbox);
    for (const auto& volume : volumes) co_await add(volume);
    co_await offload_bulk([&] {
      sources_.audit.copy_to(copy_.audit());
      // This folds its write-ahead log into it.
      catalog_.reset();
    });
  }

 private:
  void copy_catalog_and_shared_files() {
    const store::Layout& layout = sources_.node.layout();
    // No image can be pruned meanwhile, so each that the copy names is there.
    sources_.templates.with_all_in_use([&](const Templates::InUse&) {
      sources_.catalog.copy_to(copy_.catalog());
      for (const auto folder : {&store::Layout::images, &store::Layout::kernels, &store::Layout::firecrackers,
                                &store::Layout::keys})
        share_tree((layout.*folder)(), (copy_.*folder)(), share_file);
    });
    catalog_.emplace(copy_.catalog());
  }

  Task<> add(const SnapshotRecord& snapshot) {
    const auto error = co_await attempt(
        sources_.snapshots.with_files(snapshot.project, snapshot.id, [&](const auto&, const Path& folder) {
          return offload([this, &folder, &snapshot] {
            share_tree(folder, copy_.snapshots() / snapshot.id, share_file);
          });
        }));
    if (!error) co_return;
    if (error->code() != Code::snapshot_not_found) throw Error(*error);
    co_await offload([&] { catalog_->remove_snapshot(snapshot.project, snapshot.id); });
  }

  // After the sandboxes, since the backup has the latest content in a volume's writer only if it has that
  // writer.
  Task<> add(const VolumeRecord& listed) {
    auto copied = co_await offload([&] { return catalog_->find_volume(listed.project, listed.id); });
    const auto writer = copied ? copied->writer : std::nullopt;
    const auto unsaved = co_await attempt(
        writer ? yield() : sources_.volumes.save_latest(listed.project, listed.id, {CauseKind::request}));
    const Path folder = copy_.volumes() / listed.id;
    co_await offload([&] { fs::create_directories(folder); });
    VolumeRecord volume = listed;
    // If it has been removed since, it has no version.
    volume.version.clear();
    const auto error = co_await attempt(
        store_result(sources_.volume_store.link_version(listed.project, listed.id, folder), volume));
    if (error && error->code() != Code::volume_not_found) throw Error(*error);
    volume.writer = writer;
    volume.saved_from.clear();
    // One writer that is stuck must not keep all else from being backed up.
    if (unsaved && !error) {
      volume.damage =
          fmt::format("the backup has it as it was at {}: {}", format_time(volume.saved_at), unsaved->what());
      report(fmt::format("of the volume {}, {}", volume.id, *volume.damage));
    }
    co_await offload([&] {
      if (!volume.version.empty()) fs::rename(folder, copy_.volumes() / volume.version);
      if (writer || !volume.version.empty()) return catalog_->replace(volume);
      if (copied) catalog_->remove_volume(listed.project, listed.id);
    });
  }

  Task<> check_responsive(std::string id) {
    const SandboxHandle sandbox = sources_.sandboxes.find_loaded(id);
    if (!sandbox || sandbox->record().is_temporary() || unresponsive_.contains(id)) co_return;
    if (const auto error = co_await attempt(sandbox->life().check_responsive(kAnswerTimeout)))
      unresponsive_.emplace(id, *error);
  }

  Task<> try_copying_disk(Lifecycle& life, const Path& folder, SandboxRecord& record, bool& is_whole) {
    record = life.record();
    is_whole = co_await offload_bulk([&, from = life.current_folder()] {
      return copy_drives_if_still(sources_.node.disk(), record, from, folder);
    });
  }

  Task<SandboxRecord> copy_disk(Lifecycle& life, const Path& folder) {
    SandboxRecord record;
    bool is_whole = false;
    // It fails if the sandbox moves to another folder meanwhile. The second try holds its lock.
    co_await try_to("copy the disk of " + life.record().id + " while it runs",
                    try_copying_disk(life, folder, record, is_whole));
    if (life.is_removed()) fail(Code::sandbox_not_found, "it has been removed");
    if (!is_whole)
      co_await life.while_stopped(kAnswerTimeout, try_copying_disk(life, folder, record, is_whole));
    if (!is_whole) fail(Code::bad_peer, "its disk was written to while it was being copied");
    co_return record;
  }

  Task<> add(const SandboxRecord& listed) {
    const SandboxHandle sandbox = co_await sources_.sandboxes.find_by_id(listed.id);
    const Path folder = copy_.sandboxes() / listed.id;
    if (sandbox && !sandbox->record().is_temporary() && sandbox->record().state != State::removing) {
      const auto error = co_await attempt(capture(sandbox->life(), listed, folder / random_id("saved-")));
      if (!error) co_return;
      if (error->code() != Code::sandbox_not_found)
        fail(error->code(), "cannot back up {}: {}", listed.id, error->what());
    }
    co_await offload([&] {
      remove_tree(folder);
      catalog_->remove_sandbox(listed);
    });
  }

  Task<> capture(Lifecycle& life, const SandboxRecord& listed, Path folder) {
    co_await offload([&] { fs::create_directories(folder); });
    Lifecycle::Capture taken;
    // Again, since the others' captures may have taken a while.
    co_await check_responsive(listed.id);
    std::optional<Error> error;
    if (unresponsive_.contains(listed.id)) {
      error = unresponsive_.at(listed.id);
    } else {
      error = co_await attempt(store_result(life.capture(folder, Lifecycle::Purpose::backup), taken));
    }
    if (error && error->code() == Code::disk_full) throw Error(*error);
    // It is dead, or does not answer. One such guest must not keep all others from being backed up.
    if (error) taken = {co_await copy_disk(life, folder)};

    SandboxRecord& record = taken.sandbox;
    if (error && record.state != State::dead) {
      record.cause_of_death = std::string("its memory could not be backed up: ") + error->what();
      report(fmt::format("the backup has only the disk of {}: {}", record.id, error->what()));
      without_memory_(record.id);
    }
    // A name that it has taken since may be another's in the copy.
    record.name = listed.name;
    record.revision = listed.revision;
    record.state = error ? State::dead : State::suspended;
    record.folder = folder.filename();
    // Its retention counts from this suspend.
    if (record.e2b && !taken.sealed) record.e2b->paused_at = now_ms();
    co_await offload_bulk([&] {
      if (!error && !taken.sealed) node::seal_capture(folder, node::machine_spec_of(record));
      catalog_->update(record);
    });
  }

  BackupSources sources_;
  WithoutMemory without_memory_;
  store::Layout copy_;
  std::optional<store::Catalog> catalog_;
  std::map<std::string, Error> unresponsive_;  // By id.
};

Task<> gather_and_send(Path folder, BackupSources sources, const WithoutMemory& without_memory,
                       const Snapshots::AsyncSink& sink) {
  BackupBuilder builder(sources, without_memory, folder);
  co_await builder.run();
  Pipe pipe = make_pipe();
  // GNU tar, since it keeps holes and hard links, and since people can read its archives without us.
  Process tar = co_await offload([&] {
    const store::Layout names("");
    return Process::spawn(
        {.argv = {"tar", "--create", "--sparse", "--format=posix", "--numeric-owner", "--owner=0",
                  "--group=0", "--warning=no-file-changed", "--directory", folder, names.keys(),
                  names.audit(), names.data(), names.catalog()},
         .env = std::vector<std::string>{"PATH=" + environment_variable("PATH").value_or("")},
         .fds = {-1, pipe.write.get(), STDERR_FILENO}});
  });
  pipe.write.reset();
  FdStream output(std::move(pipe.read));
  std::vector<char> buffer(size_t{256} << 10);
  while (const size_t count = co_await output.read_some(buffer)) co_await sink({buffer.data(), count});
  // 1 is for a file that changed as it was read. These never do, but tar counts a new hard link as a change.
  if (const ExitStatus status = co_await tar.exited(); status.code > 1)
    fail(Code::internal, "tar {}; the daemon's log says why", status.describe());
}

}  // namespace

Task<> write_backup(BackupSources sources, WithoutMemory without_memory, Snapshots::AsyncSink sink) {
  co_await sources.node.with_scratch_folder(
      [&](Path folder) { return gather_and_send(std::move(folder), sources, without_memory, sink); });
}

void restore_backup(const store::Layout& layout, int archive) {
  const auto no_daemon = try_lock_file(layout.daemon_lock());
  // Also where only the catalog has been lost: an old write-ahead log would corrupt the new one, and the next
  // daemon would remove all that the backup lacks.
  const auto is_used = [](const Path& path) {
    return fs::exists(path) && !(fs::is_directory(path) && fs::is_empty(path));
  };
  const std::vector<Path> parts{layout.catalog(),   layout.catalog().native() + "-wal",
                                layout.keys(),      layout.audit(),
                                layout.images(),    layout.kernels(),
                                layout.snapshots(), layout.sandboxes(),
                                layout.volumes()};
  if (!no_daemon || std::ranges::any_of(parts, is_used))
    fail(Code::wrong_state,
         "{} is in use already: stop its daemon and move the folder away, or choose another AIRLOCK_HOME",
         layout.home().native());
  const Fd lock = lock_file(layout.setup_lock());
  const auto scratch = OwnedFolder::temporary(layout.setup_scratch());
  const store::Layout copy(scratch.path());
  // With new times, each snapshot is checked in full when it is first used.
  Process tar = Process::spawn(
      {.argv = {"tar", "--extract", "--touch", "--no-same-owner", "--file=-", "--directory", scratch.path()},
       .fds = {archive, -1, STDERR_FILENO}});
  if (!tar.wait().success() || !fs::exists(copy.catalog()))
    fail(Code::invalid_request,
         "the input is not a whole backup, or the disk has no room to unpack it; nothing was restored");
  // This refuses one from a later version.
  store::Catalog(copy.catalog()).all_projects();

  for (const Path& part : {Path(copy.keys()), copy.audit(), copy.data()}) {
    for (const auto& entry : fs::recursive_directory_iterator(part)) {
      const Path target = layout.home() / entry.path().lexically_relative(copy.home());
      if (entry.is_directory()) {
        fs::create_directory(target);
        continue;
      }
      entry.is_symlink() ? fs::copy_symlink(entry, target) : share_file(entry, target);
    }
  }
  for (const Path& folder : {layout.data(), layout.home()})
    check(::syncfs(open_file(folder, O_RDONLY).get()), "flush {}", folder.native());
  replace_file(layout.catalog(), read_file(copy.catalog(), SIZE_MAX));
}

}  // namespace airlock::service
