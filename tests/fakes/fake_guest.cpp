#include "fakes/fake_guest.h"

#include <unistd.h>

#include "base/os/files.h"
#include "node/vm/machine.h"

namespace airlock::test {
namespace {

constexpr const char* kStateFile = "fake-guest.json";

// Returns them by their paths within the folder.
StringMap take_files_under(const std::string& folder, StringMap& files) {
  StringMap taken;
  for (const auto& [path, content] : files) {
    if (path.starts_with(folder + "/")) taken[path.substr(folder.size())] = content;
  }
  for (const auto& [name, content] : taken) files.erase(folder + name);
  return taken;
}

}  // namespace

FakeGuest::FakeGuest(const Path& folder)
    : state(state_in(folder).value_or(FakeState())), folder_(open_file(folder, O_RDONLY)) {
  note_change();
}

std::optional<FakeState> FakeGuest::state_in(const Path& folder) {
  const auto text = read_file_if_present(folder / kStateFile);
  return text ? std::optional(decode<FakeState>(*text)) : std::nullopt;
}

void FakeGuest::note_change() {
  changed_.notify_all();
  const Path folder = path_of(folder_.get());
  if (!state.is_alive) {
    fs::remove(folder / kStateFile);
    return;
  }
  write_file(folder / "fake-guest.new", encode(state));
  fs::rename(folder / "fake-guest.new", folder / kStateFile);
}

void FakeGuest::kill() {
  state.is_alive = false;
  note_change();
}

void FakeGuest::write_image(const Path& file, const json::value& content, uint64_t size) {
  write_file(file, to_text(content) + "\n");
  fs::resize_file(file, size);
}

json::value FakeGuest::read_image(const Path& file) {
  const Fd image = open_file(file, O_RDONLY);
  std::string text;
  for (std::string block(4096, '\0');
       !contains(text, "\n") && !text.starts_with('\0') && read_some(image.get(), block) > 0;)
    text += block;
  // A vacant drive is only zeros.
  return text.starts_with('\0') ? nullptr : parse_json(cut(text, '\n').before);
}

void FakeGuest::flush() {
  StringMap files = state.memory.files;
  std::erase_if(files, [](const auto& file) { return file.first.starts_with("/dev/shm/"); });
  const auto write_drive = [&](const std::string& drive, const StringMap& content) {
    const Path file = Path(path_of(folder_.get())) / drive;
    if (read_image(file) != to_json(content)) write_image(file, to_json(content), fs::file_size(file));
  };
  for (const auto& mount : state.memory.mounts) {
    const StringMap on_volume = take_files_under(mount.path, files);
    if (!mount.read_only) write_drive(mount.drive, on_volume);
  }
  write_drive(vm::file::kDisk, files);
}

void FakeGuest::mount(const wire::MountVolume& request) {
  const auto files =
      from_json<StringMap>(read_image(Path(path_of(folder_.get())) / request.drive), UnknownFields::refuse);
  for (const auto& [name, content] : files) state.memory.files[request.path + name] = content;
  state.memory.mounts.push_back(request);
}

void FakeGuest::unmount(const std::string& drive) {
  flush();
  const auto mount = std::ranges::find(state.memory.mounts, drive, &wire::MountVolume::drive);
  take_files_under(mount->path, state.memory.files);
  state.memory.mounts.erase(mount);
}

Task<> answer_as_shim(FakeGuest& guest, wire::Channel& channel, wire::Call call) {
  FakeState& state = guest.state;
  json::value reply = json::object();
  if (call.is<wire::Prepare>()) {
    state.ends_with_daemon = call.as<wire::Prepare>().standby;
  } else if (call.is<wire::Claim>()) {
    state.ends_with_daemon = false;
  } else if (call.is<wire::Configure>()) {
    const auto settings = call.as<wire::Configure>();
    state.rulebook = settings.rulebook;
    state.secret_values.clear();
    for (const auto& credential : settings.credentials) state.secret_values.push_back(credential.value);
  } else if (call.is<wire::ListFeatures>()) {
    reply = to_json(wire::Features::of_this_program());
  } else if (call.is<wire::WatchHealth>()) {
    // A fake guest is always well.
    if (call.as<wire::WatchHealth>().known != 0) co_await wait_forever();
    reply = to_json(wire::Health{.revision = 1});
  } else if (call.is<wire::WatchApprovals>()) {
    if (state.approvals.revision == call.as<wire::WatchApprovals>().known)
      co_await race(guest.wait_for_change(), sleep_for(30s));
    reply = to_json(state.approvals);
  } else if (call.is<wire::AnswerApproval>()) {
    const std::string id = call.as<wire::AnswerApproval>().id;
    std::erase_if(state.approvals.items, [&](const auto& approval) { return approval.id == id; });
    ++state.approvals.revision;
    reply = to_json(state.approvals);
  } else if (call.is<wire::GetNetworkStatus>()) {
    reply = to_json(NetworkStatus{.gateway_running = true});
  } else if (!call.is<wire::MeasureVmm>() && !call.is<wire::ReclaimSpace>() &&
             !call.is<wire::ExpectSuspend>() && !call.is<wire::ExtendHostLease>()) {
    call.unsupported();
  }
  if (call.is<wire::Prepare>() || call.is<wire::Claim>() || call.is<wire::Configure>() ||
      call.is<wire::AnswerApproval>())
    guest.note_change();
  co_await channel.send(reply);
}

}  // namespace airlock::test
