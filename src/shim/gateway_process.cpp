#include "shim/gateway_process.h"

#include "base/sockets.h"
#include "base/units.h"

namespace airlock::shim {
namespace {

constexpr size_t kMaxLookups = 256;
// Its tasks are itself and bubblewrap.
constexpr jail::Limits kGatewayLimits{
    .cpu_percent = 100, .memory_bytes = 512 * kMiB, .tasks = 4, .file_bytes = 0, .descriptors = 16384};

}  // namespace

GatewayProcess::GatewayProcess(const wire::Prepare& request, const Path& folder,
                               const jail::NetworkNamespace& network, GatewayListeners listeners,
                               std::optional<uid_t> uid)
    : log_file_(folder / wire::kGatewayLogFile), dialer_(request.egress), audit_(request.audit_file) {
  auto [settings, their_settings] = make_socket_pair();
  auto [uplink, their_uplink] = make_socket_pair();
  Pipe output = make_pipe();
  const Fd roots = open_file(request.egress.roots_file, O_RDONLY);
  // In the order of wire::GatewayDescriptor.
  const std::vector<int> fds{-1,
                             output.write.get(),
                             output.write.get(),
                             their_settings.get(),
                             their_uplink.get(),
                             listeners.web.get(),
                             listeners.dns_tcp.get(),
                             listeners.dns_udp.get(),
                             roots.get()};
  output_ = std::move(output.read);
  settings_ = std::make_unique<wire::Channel>(std::move(settings));
  uplink_ = std::make_unique<wire::Channel>(std::move(uplink));
  jail_.emplace(jail::Spec{.name = fmt::format("airlock-{}-gateway", folder.filename().native()),
                           .limits = kGatewayLimits,
                           .cgroup_ledger = folder / wire::kCgroupsFile,
                           .program = request.gateway_program,
                           .fds = fds,
                           .uid = uid},
                network);
}

Task<> GatewayProcess::run() {
  TaskGroup tasks(co_await this_executor);
  tasks.spawn(spool_output(std::move(output_), log_file_));
  const auto error = co_await attempt(tasks.run_with(serve_uplink(tasks)));
  report(std::string("the gateway is gone, so the sandbox has no network: ") + error.value().what());
  jail_.reset();
}

Task<> GatewayProcess::configure(wire::Configure settings) {
  const auto turn = co_await settings_turn_.lock();
  if (!is_running()) co_return;
  dialer_.set_policy(settings.policy);
  if (const auto error =
          co_await attempt(discard_result(with_timeout(10s, "the gateway", settings_->call(settings))))) {
    // It may still be acting on the old settings.
    jail_.reset();
    fail(Code::unreachable, "the gateway did not take its settings: {}", error->what());
  }
}

Task<> GatewayProcess::serve_uplink(TaskGroup& lookups) {
  for (;;) {
    const wire::Call call = co_await uplink_->receive_call();
    if (call.is<wire::AuditRecord>()) {
      audit_.append(call.as<wire::AuditRecord>());
    } else if (call.is<wire::Lookup>()) {
      co_await lookups.drain(kMaxLookups);
      lookups.spawn(answer(call.as<wire::Lookup>()));
    } else {
      call.unsupported();
    }
  }
}

Task<> GatewayProcess::look_up(const wire::Lookup& lookup, wire::LookupReply& reply,
                               std::vector<Fd>& attached) {
  const auto name = policy::HostName::parse(lookup.host);
  if (lookup.port) {
    attached = wire::attach(co_await dialer_.dial(name, *lookup.port));
    reply.has_socket = true;
  } else {
    reply.addresses = co_await dialer_.look_up(name);
  }
}

Task<> GatewayProcess::answer(wire::Lookup lookup) {
  wire::LookupReply reply{.id = lookup.id};
  std::vector<Fd> attached;
  if (const auto error = co_await attempt(look_up(lookup, reply, attached)))
    reply.failure = {error->code(), error->what()};
  co_await uplink_->send(reply, std::move(attached));
}

}  // namespace airlock::shim
