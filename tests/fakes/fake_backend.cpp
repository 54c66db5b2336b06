#include "fakes/fake_backend.h"

#include "base/os/files.h"
#include "base/os/sockets.h"
#include "base/units.h"

namespace airlock::test {
namespace {

using Hook = std::function<void(std::string_view)>;

// Serves the connections of one FakeShim. They end when the guest does.
struct FakeServer : std::enable_shared_from_this<FakeServer> {
  enum class Peer : uint8_t { shim, agent };

  FakeServer(std::shared_ptr<FakeGuest> served, const Hook& hook, TaskGroup& group)
      : guest(std::move(served)), before_operation(hook), connections(group) {}

  Fd connect(Peer peer) {
    auto [ours, theirs] = make_socket_pair();
    connections.spawn(serve(shared_from_this(), std::move(ours), peer));
    return std::move(theirs);
  }

  static Task<> serve(std::shared_ptr<FakeServer> server, Fd socket, Peer peer) {
    wire::Channel channel(std::move(socket));
    // A caller is free to hang up.
    co_await race(discard_result(attempt(server->answer_calls(channel, peer))), server->wait_until_dead());
  }

  Task<> answer_calls(wire::Channel& channel, Peer peer) {
    for (;;) co_await channel.answer(answer(channel, co_await channel.receive_call(), peer));
  }

  Task<> answer(wire::Channel& channel, wire::Call call, Peer peer) {
    before_operation(call.op);
    if (peer == Peer::agent) co_return co_await answer_as_agent(*guest, channel, call);
    if (!call.is<wire::MakeSockets>()) co_return co_await answer_as_shim(*guest, channel, call);
    std::vector<Fd> sockets;
    while (sockets.size() < call.as<wire::MakeSockets>().count) sockets.push_back(connect(Peer::agent));
    co_await channel.send(wire::Done{}, std::move(sockets));
  }

  Task<> wait_until_dead() const {
    while (guest->state.is_alive) co_await guest->wait_for_change();
  }

  std::shared_ptr<FakeGuest> guest;
  const Hook& before_operation;
  TaskGroup& connections;
};

class FakeShim final : public vm::Shim {
 public:
  FakeShim(Path folder, std::shared_ptr<FakeGuest> guest, const Hook& hook, const Executor& executor)
      : Shim(std::move(folder)),
        connections_(executor),
        server_(std::make_shared<FakeServer>(std::move(guest), hook, connections_)) {}
  ~FakeShim() override {
    if (!is_disowned_) guest().kill();
  }

  FakeGuest& guest() { return *server_->guest; }
  void begin(std::string_view operation) {
    if (!guest().state.is_alive) fail(Code::unreachable, "the sandbox has ended");
    server_->before_operation(operation);
  }

  Task<> dial_agent(Fd) override { return yield(); }
  Task<> exited() override { return server_->wait_until_dead(); }
  Task<> stop() override {
    guest().kill();
    co_await connections_.stop();
  }
  void disown() override { is_disowned_ = true; }

 private:
  Fd open_connection() override {
    if (!guest().state.is_alive) fail(Code::unreachable, "the sandbox has ended");
    return server_->connect(FakeServer::Peer::shim);
  }

  TaskGroup connections_;
  std::shared_ptr<FakeServer> server_;
  bool is_disowned_ = false;
};

class FakeMachine final : public vm::Machine {
 public:
  using Machine::Machine;

  Task<> boot() override {
    fake_shim().begin("boot");
    memory().files =
        from_json<StringMap>(FakeGuest::read_image(folder() / vm::file::kDisk), UnknownFields::refuse);
    co_await set_cpu(true);
  }
  Task<> restore() override {
    fake_shim().begin("restore");
    memory() =
        from_json<FakeMemory>(FakeGuest::read_image(folder() / vm::file::kMemory), UnknownFields::refuse);
    co_await set_cpu(true);
  }
  Task<> prepare_restore() override { return yield(); }
  Task<> pause() override {
    fake_shim().begin("pause");
    co_await set_cpu(false);
  }
  Task<> resume() override {
    fake_shim().begin("resume");
    co_await set_cpu(true);
  }

 private:
  Task<> prepare_capture(const vm::CaptureTarget&) override { return yield(); }
  Task<> save(const vm::CaptureTarget& target) override {
    fake_shim().begin("save");
    if (fake_shim().guest().state.cpu_runs) fail(Code::internal, "a guest was saved while its CPU ran");
    FakeGuest::write_image(target.folder / vm::file::kMemory, to_json(memory()), memory_bytes());
    fs::create_directories(output(""));
    write_file(output(vm::file::kState), "fake");
    co_await yield();
  }
  uint64_t memory_to_write(uint64_t, bool) const override { return 0; }

  Task<> set_cpu(bool runs) {
    fake_shim().guest().state.cpu_runs = runs;
    fake_shim().guest().note_change();
    co_await yield();
  }
  FakeShim& fake_shim() const { return dynamic_cast<FakeShim&>(shim()); }
  FakeMemory& memory() const { return fake_shim().guest().state.memory; }
};

class FakeEngine final : public vm::Engine {
 public:
  std::string name() const override { return "fake"; }
  std::string version() const override { return "1"; }
  bool uses_kvm() const override { return false; }
  bool limits_network() const override { return false; }
  bool may_load(std::string_view) const override { return true; }
  std::unique_ptr<vm::Machine> machine(vm::Shim& shim, vm::Hardware hardware) const override {
    return std::make_unique<FakeMachine>(shim, std::move(hardware));
  }
};

}  // namespace

std::vector<node::InstalledEngine> FakeBackend::find_engines(const store::Layout&, store::HostSettings&,
                                                             const node::EngineOptions&) {
  std::vector<node::InstalledEngine> engines;
  engines.push_back({"fake", std::make_unique<FakeEngine>()});
  return engines;
}

Task<std::unique_ptr<vm::Shim>> FakeBackend::shim_in(Path folder) {
  const Executor executor = co_await this_executor;
  std::erase_if(guests_, [](const auto& entry) { return entry.second.expired(); });
  auto guest = guests_[folder.filename()].lock();
  if (!guest) guests_[folder.filename()] = guest = std::make_shared<FakeGuest>(folder);
  co_return std::make_unique<FakeShim>(folder, guest, before_operation, executor);
}

Task<std::unique_ptr<vm::Shim>> FakeBackend::spawn_shim(Path folder) {
  before_operation("spawn");
  return shim_in(std::move(folder));
}

Task<std::unique_ptr<vm::Shim>> FakeBackend::find_shim(Path folder) {
  const auto state = FakeGuest::state_in(folder);
  if (!state || state->ends_with_daemon) co_return nullptr;
  co_return co_await shim_in(folder);
}

void FakeBackend::write_boot_files(const Path&, const Path& folder) {
  for (const char* name : {vm::file::kKernel, vm::file::kModules, vm::file::kInitramfs})
    write_file(folder / name, "fake");
}

void FakeBackend::create_disk(const Path& file, uint64_t size_mib) {
  FakeGuest::write_image(file, json::object(), size_mib * kMiB);
}

std::vector<std::shared_ptr<FakeGuest>> FakeBackend::guests() {
  std::vector<std::shared_ptr<FakeGuest>> living;
  for (const auto& [folder, known] : guests_) {
    if (const auto guest = known.lock(); guest && guest->state.is_alive) living.push_back(guest);
  }
  return living;
}

}  // namespace airlock::test
