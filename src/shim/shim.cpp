#include "shim/shim.h"

#include <csignal>

#include <unistd.h>

#include "base/os/files.h"
#include "base/os/sockets.h"
#include "jail/packet_rules.h"
#include "shim/disk/damage_watch.h"
#include "shim/disk/disk_guard.h"
#include "shim/egress/gateway_process.h"
#include "shim/spool.h"
#include "shim/tool.h"
#include "shim/usage.h"
#include "shim/vmm_jail.h"

namespace airlock::shim {
namespace {

constexpr Duration kFlushTimeout = 60s;
constexpr Duration kSuspendTimeout = 10min;

class Shim {
 public:
  Shim(Path folder, Executor executor) : folder_(std::move(folder)), tasks_(std::move(executor)) {}

  Task<> run(Fd listener) {
    FdStream signals(open_signals({SIGTERM, SIGHUP, SIGINT}));
    tasks_.spawn(accept_calls(Pollable(std::move(listener))));
    co_await tasks_.run_with(serve_until_ended(signals));
  }

 private:
  Task<> serve_until_ended(FdStream& signals) {
    co_await race(discard_result(race(obey(signals), abandoned_.wait())), watch_vmm());
    if (gateway_) co_await gateway_->stop();
  }

  // Returns when a signal has told the shim to end.
  Task<> obey(FdStream& signals) {
    if (co_await next_signal(signals) == SIGINT || !guard_ || standing_by_) co_return;
    co_await race(prepare_to_end(), wait_for_sigint(signals));
  }

  static Task<> wait_for_sigint(FdStream& signals) {
    while (co_await next_signal(signals) != SIGINT) {
    }
  }

  Task<> prepare_to_end() {
    guard_->allow_last_writes();
    // A guest that is paused cannot answer, and has flushed before its pause. The sleep gives a daemon that
    // got its SIGTERM at the same moment the time to send ExpectSuspend.
    co_await both(discard_result(attempt(discard_result(agent_->call(wire::Flush{}, kFlushTimeout)))),
                  sleep_for(2s));
    if (expects_suspend_) co_await sleep_for(kSuspendTimeout);
  }

  Task<> watch_vmm() {
    // The daemon may have died before it got that far.
    while (!co_await race(started_.wait(), sleep_for(10s))) {
      if (!standing_by_ && elapsed_since(in_use_since_) > 60s)
        fail(Code::timeout, "timed out waiting for a VMM to run");
    }
    if (!vmm_) co_return co_await tool_ended_.wait();
    ExitStatus status;
    co_await both(store_result(vmm_.value().jail().exited(), status),
                  spool_output(vmm_->take_console(), folder_ / wire::kConsoleFile,
                               [this](std::string_view piece) { damage_->read_console(piece); }));
    // bubblewrap passes a signal on as a shell does. Statuses from 148 up are Firecracker's own.
    if (status.code > 128 && status.code <= 128 + SIGTERM) status.signal = status.code - 128;
    write_file(folder_ / wire::kExitFile,
               vmm_->jail().ran_out_of_memory() ? "was killed for want of memory" : status.describe());
  }

  Task<> fence_without_lease() {
    for (;;) {
      co_await lease_.wait_for_end();
      report("the host's lease has ended, so the guest is stopped");
      gateway_.value().kill();
      const auto stopped = stopper_.value().stop();
      co_await lease_.wait_for_extension();
    }
  }

  Task<> accept_calls(Pollable listener) {
    for (;;) tasks_.spawn(serve(co_await accept_from(listener)));
  }

  Task<> serve(Fd socket) {
    wire::Channel channel(std::move(socket), wire::Channel::Descriptors::accept);
    co_await channel.answer(dispatch(channel));
  }

  Task<> dispatch(wire::Channel& channel) {
    const wire::Call call = co_await channel.receive_call();
    std::vector<Fd> attached;
    if (call.is<wire::Identify>()) {
      Process self = Process::adopt(::getpid());
      const ScopeExit spare([&] { self.disown(); });
      attached.push_back(duplicate(self.pidfd()));
    } else if (call.is<wire::Prepare>()) {
      prepare(call.as<wire::Prepare>());
      if (call.as<wire::Prepare>().standby) co_await stand_by(channel);
    } else if (call.is<wire::Configure>()) {
      const auto settings = call.as<wire::Configure>();
      co_await gateway_.value().configure(settings);
      if (settings.lease_deadline) lease_.extend(*settings.lease_deadline);
    } else if (call.is<wire::ExtendHostLease>()) {
      lease_.extend(call.as<wire::ExtendHostLease>().deadline);
    } else if (call.is<wire::ListFeatures>()) {
      co_return co_await channel.send(gateway_.value().features());
    } else if (call.is<wire::StartVmm>()) {
      co_return co_await channel.send(start_vmm(call.as<wire::StartVmm>(), channel));
    } else if (call.is<wire::PrepareJail>()) {
      co_await prepare_jail(call.as<wire::PrepareJail>().vmm, channel);
    } else if (call.is<wire::RunTool>()) {
      co_return co_await serve_tool(call.as<wire::RunTool>(), channel);
    } else if (call.is<wire::MakeSockets>()) {
      const size_t count = call.as<wire::MakeSockets>().count;
      attached = count == first_sockets_.size() ? std::exchange(first_sockets_, {})
                                                : agent_.value().make_sockets(count);
    } else if (call.is<wire::OpenVmmMemory>()) {
      for (const char* name : {"maps", "pagemap", "mem"}) {
        attached.push_back(open_file(fmt::format("/proc/{}/{}", vmm_.value().jail().pid(), name), O_RDONLY));
      }
    } else if (call.is<wire::MeasureVmm>()) {
      co_return co_await channel.send(measure_vmm(vmm_.value().jail().pid()));
    } else if (call.is<wire::DescribeJail>()) {
      const auto place = jail::CgroupPlace::find();
      co_return co_await channel.send(
          wire::JailStrength{uids_.has_value(), place.uncapped().empty(), place.describe()});
    } else if (call.is<wire::WatchApprovals>()) {
      co_await race(gateway_.value().questions().wait_for_change(call.as<wire::WatchApprovals>().known),
                    sleep_for(30s));
      co_return co_await channel.send(gateway_->questions().list());
    } else if (call.is<wire::AnswerApproval>()) {
      gateway_.value().questions().answer(call.as<wire::AnswerApproval>());
      co_return co_await channel.send(gateway_->questions().list());
    } else if (call.is<wire::WatchHealth>()) {
      if (co_await race(health_.wait_for_change(call.as<wire::WatchHealth>()), wait_for_hangup(channel.io())))
        co_await channel.send(health_.now());
      co_return;
    } else if (call.is<wire::ConfirmReading>()) {
      gateway_.value().meter().confirm(call.as<wire::ConfirmReading>());
    } else if (call.is<wire::ReclaimSpace>()) {
      co_await guard_.value().reclaim_space();
    } else if (call.is<wire::AllowMoreWrites>()) {
      co_await guard_.value().allow_more_writes();
    } else if (call.is<wire::ExpectSuspend>()) {
      expects_suspend_ = true;
    } else if (call.is<wire::GetNetworkStatus>()) {
      co_return co_await channel.send(network_status());
    } else {
      call.unsupported();
    }
    co_await channel.send(wire::Done{}, std::move(attached));
  }

  void prepare(const wire::Prepare& request) {
    if (network_) fail(Code::wrong_state, "the sandbox is already prepared");
    // Before any child is started, so that the whole sandbox outlives the daemon's own cgroup.
    if (request.cgroup) {
      fs::create_directories(*request.cgroup);
      write_file(Path(*request.cgroup) / "cgroup.procs", "0");
    }
    const auto& network = network_.emplace(uids_.has_value());
    GatewayListeners listeners =
        build_network(network, uids_ ? uids_->first : ::geteuid(), request.network_mib);
    const auto uid = uids_ ? std::optional(uids_->second) : std::nullopt;
    agent_.emplace(network);
    space_.emplace(request.data_folder, request.pool_image);
    tasks_.spawn(
        gateway_.emplace(request, folder_, network, std::move(listeners), uid, health_, lease_).run());
  }

  Task<> stand_by(wire::Channel& channel) {
    standing_by_ = true;
    const ScopeExit end_unless_claimed([this] {
      if (standing_by_) abandoned_.set();
    });
    first_sockets_ = agent_.value().make_sockets(wire::MakeSockets::kUsualCount);
    co_await channel.send(wire::Done{});
    const auto claim = (co_await channel.receive_call()).as<wire::Claim>();
    if (!gateway_.value().is_running()) fail(Code::wrong_state, "its gateway has ended");
    gateway_->record_into(claim.audit_file);
    folder_ = claim.folder;
    standing_by_ = false;
    in_use_since_ = SteadyClock::now();
  }

  Task<> prepare_jail(wire::StartVmm request, wire::Channel& channel) {
    if (vmm_ || !standing_by_) fail(Code::wrong_state, "only a shim that stands by can prepare a jail");
    co_await vmm_.emplace(request, folder_, network_.value(), vmm_uid(), channel, VmmJail::Start::later)
        .jail()
        .wait_until_built();
  }

  std::optional<uid_t> vmm_uid() const { return uids_ ? std::optional(uids_->first) : std::nullopt; }

  wire::VmmStarted start_vmm(const wire::StartVmm& request, wire::Channel& channel) {
    if (started_.is_set()) fail(Code::wrong_state, "the sandbox already has a VMM");
    std::vector<Fd> disks;
    disks.push_back(open_file(folder_ / request.disk.file, O_RDWR));
    for (const auto& name : request.disk.volumes) disks.push_back(open_file(folder_ / name, O_RDONLY));
    const bool in_prepared_jail = vmm_ && vmm_->start_if_prepared_for(request, folder_, network_.value());
    if (!in_prepared_jail)
      vmm_.emplace(request, folder_, network_.value(), vmm_uid(), channel, VmmJail::Start::now);
    jail::Jail& jail = vmm_->jail();
    tasks_.spawn(jail.wait_until_started());

    tasks_.spawn(guard_
                     .emplace(std::move(disks), space_.value(), jail, stopper_.emplace(jail), *agent_,
                              health_, request.never_remap)
                     .run());
    tasks_.spawn(damage_.emplace(request.disk, health_).record_in(folder_));
    if (request.disk.reports_by_qmp) tasks_.spawn(damage_->read_qmp_events(vmm_->take_events()));
    tasks_.spawn(fence_without_lease());
    started_.set();
    return {in_prepared_jail};
  }

  Task<> serve_tool(wire::RunTool request, wire::Channel& channel) {
    const ScopeExit end([this] { tool_ended_.set(); });
    started_.set();
    std::vector<Fd> streams;
    while (streams.size() < 3) streams.push_back(channel.take_descriptor());
    wire::ToolExit exit;
    auto running = store_result(run_tool_in_jail(folder_, std::move(request), std::move(streams)), exit);
    if (co_await race(std::move(running), wait_for_hangup(channel.io()))) co_await channel.send(exit);
  }

  NetworkStatus network_status() const {
    const std::string count =
        network_.value().run_inside([] { return std::to_string(jail::count_spoofed_packets()); });
    return {gateway_.value().is_running(), parse_integer<uint64_t>(count).value()};
  }

  Path folder_;
  std::optional<jail::SpareUids> uids_ = jail::spare_uids();
  std::optional<jail::NetworkNamespace> network_;
  std::optional<GuestAgent> agent_;
  std::vector<Fd> first_sockets_;  // Made while it stands by, so that they do not delay its VMM's start.
  std::optional<disk::Space> space_;
  Health health_;
  HostLease lease_;
  std::optional<GatewayProcess> gateway_;
  std::optional<VmmJail> vmm_;
  std::optional<VmmStopper> stopper_;
  std::optional<DiskGuard> guard_;
  std::optional<DamageWatch> damage_;
  bool expects_suspend_ = false;
  Event started_;  // Its VMM, or its tool.
  Event tool_ended_;
  bool standing_by_ = false;
  Event abandoned_;
  SteadyClock::time_point in_use_since_ = SteadyClock::now();
  TaskGroup tasks_;
};

}  // namespace

Task<> run(Path folder, Fd listener) {
  Shim shim(std::move(folder), co_await this_executor);
  co_await shim.run(std::move(listener));
}

}  // namespace airlock::shim
