#include "admin/serve.h"

#include <csignal>
#include <cstdlib>

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "admin/proxy_settings.h"
#include "base/os/files.h"
#include "base/os/home.h"
#include "base/os/process.h"
#include "base/os/swap.h"
#include "server/server.h"
#include "service/cluster/joining.h"
#include "store/storage.h"

namespace airlock::admin {
namespace {

// What is opened before the loop starts, so that a mistake in a setting ends the daemon at once.
struct Inputs {
  Fd signals;
  Fd context;
  Fd metrics;
  Fd peers;
  std::optional<server::TlsIdentity> tls;
  server::ConsolePages console{own_executable().parent_path() / "console"};
  std::optional<std::string> supervisor;  // The socket on which systemd waits for us.
};

Fd listen_tcp(const std::optional<SocketAddress>& address, std::vector<uint16_t>& ports) {
  if (!address) return {};
  Fd listener = listen_for_clients(*address);
  ports.push_back(SocketAddress::local_of(listener.get()).port());
  return listener;
}

// By sd_notify(3), where a leading '@' stands for the NUL of an abstract name.
void tell_ready(std::string socket) {
  constexpr std::string_view kReady = "READY=1";
  if (socket.starts_with('@')) socket[0] = '\0';
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size =
      offsetof(sockaddr_un, sun_path) + socket.copy(address.sun_path, sizeof address.sun_path);
  check(::sendto(make_socket(AF_UNIX, SOCK_DGRAM).get(), kReady.data(), kReady.size(), 0,
                 reinterpret_cast<const sockaddr*>(&address), size),
        "tell systemd that the daemon is ready");
}

// A daemon gets the same SIGTERM for a restart of its own as for one of the host. Blocks.
bool is_host_shutting_down() {
  const auto systemctl = find_program("systemctl");
  if (!systemctl) return false;
  Pipe output = make_pipe();
  // Its status is not 0 for the very answer that matters here.
  const Process process =
      Process::spawn({.argv = {*systemctl, "is-system-running"}, .fds = {-1, output.write.get(), -1}});
  output.write.reset();
  return trim(read_all(output.read.get(), 4096)) == "stopping";
}

void use_cluster(store::SharedStorage& shared, Settings& settings) {
  if (!settings.advertise || !settings.listen)
    fail(Code::invalid_request,
         "a host of a cluster needs the settings advertise, for the other hosts, and listen, for clients");
  service::ClusterOptions& cluster = settings.service.cluster;
  cluster.storage = &shared;
  cluster.address = settings.advertise->str();
  if (cluster.name.empty()) cluster.name = trim(read_file("/proc/sys/kernel/hostname"));
  for (const auto& endpoint : shared.endpoints())
    settings.service.node.cluster_endpoints.push_back(endpoint.str());
}

Task<> stop_serving(server::v1::Context& context, server::Server& server) {
  context.service.sandboxes().hold_leases();
  if (context.suspends_at_stop) co_await context.service.sandboxes().announce_suspends();
  co_await server.stop();
  if (!context.suspends_at_stop) co_return;
  if (const auto error =
          co_await attempt(context.service.sandboxes().suspend_all(service::Registry::Leased::suspend)))
    report(error->what());
}

Task<> serve_until_stopped(const Settings& settings, server::v1::Context& context, server::Server& server,
                           Inputs& inputs) {
  const Path socket = daemon_socket(settings.home);
  co_await context.service.start();
  // Now, so that --require-kvm fails at once and a fallback heads the log. Before set-up there is nothing to
  // try.
  const auto error = co_await attempt(discard_result(context.service.engine()));
  if (error && error->code() == Code::wrong_state) throw Error(*error);

  const auto& proxy = settings.service.node.proxy;
  const json::object details{
      {"version", AIRLOCK_VERSION},
      {"socket", socket.native()},
      {"url", to_json(context.url)},
      {"metrics", inputs.metrics ? SocketAddress::local_of(inputs.metrics.get()).str() : ""},
      {"proxy", proxy ? fmt::format("{}:{}", proxy->host, proxy->port) : ""}};
  if (inputs.context) server.listen(std::move(inputs.context), server::Server::Access::by_key);
  if (inputs.metrics) server.listen(std::move(inputs.metrics), server::Server::Access::monitoring);
  if (inputs.peers) {
    server.listen(std::move(inputs.peers), server::Server::Access::peers);
    co_await context.service.cluster()->announce_serving();
  }
  server.listen(listen_unix(socket), server::Server::Access::operator_only);
  const ScopeExit remove_socket([&] { ::unlink(socket.c_str()); });
  server::log(server::Level::info, "listening", details);
  context.service.sandboxes().renew_leases();
  if (inputs.supervisor) tell_ready(*inputs.supervisor);

  FdStream signals(std::move(inputs.signals));
  if (co_await race(discard_result(next_signal(signals)), context.stop_requested.wait()))
    context.suspends_at_stop = co_await offload(is_host_shutting_down);
  server::log(server::Level::info, context.suspends_at_stop ? "stopping; suspending sandboxes first"
                                                            : "stopping; sandboxes go on");
}

Task<> run(const Settings& settings, node::Backend& backend, Inputs& inputs, std::vector<Fd>& stop_waiters) {
  service::Service service(store::Layout(settings.home), backend, settings.service, co_await this_executor);
  server::Clients clients(settings.max_project_connections);
  const auto cut_off = [&](const std::string& credential) { clients.cut_off(credential); };
  service.keys().set_revocation_handler(cut_off);
  service.sessions().set_revocation_handler(cut_off);
  server::Metrics metrics(service, clients);
  service.events().set_observer([&](const EventRecord& event) {
    metrics.count_event(event.project, event.type);
    server::log(server::Level::info, event.type,
                {{"project", event.project},
                 {"id", event.id},
                 {"name", to_json(event.name)},
                 {"reason", to_json(event.cause.reason)}});
  });

  server::v1::Context context{service, clients, metrics, settings.previews, stop_waiters};
  context.console_url = settings.console_url;
  std::optional<server::e2b::Adapter> e2b;
  if (inputs.context) {
    const std::string scheme = inputs.tls ? "https" : "http";
    const SocketAddress address = SocketAddress::local_of(inputs.context.get());
    context.url = scheme + "://" + address.str();
    if (!context.previews)
      context.previews = server::PreviewBase::parse(fmt::format("{}://localhost:{}", scheme, address.port()));
    e2b.emplace(service, *context.previews, co_await this_executor);
  } else {
    context.previews.reset();
  }
  server::Server server(co_await this_executor, context, inputs.console, e2b ? &*e2b : nullptr,
                        inputs.tls ? &*inputs.tls : nullptr);
  auto serving =
      finally(serve_until_stopped(settings, context, server, inputs), stop_serving(context, server));
  co_await finally(finally(std::move(serving), e2b ? e2b->stop() : yield()), service.shut_down());
}

}  // namespace

void serve(Settings settings, const std::function<std::unique_ptr<node::Backend>()>& make_backend) {
  settings.service.node.proxy = choose_proxy(settings);
  settings.service.images.proxy_env = proxy_variables(settings);
  settings.service.sessions_end_with_daemon = !settings.listen;
  ::umask(077);
  ignore_sigpipe();
  raise_descriptor_limit();
  // A core file would hold secrets.
  const rlimit no_core{};
  check(::setrlimit(RLIMIT_CORE, &no_core), "turn off core files");
  keep_memory_out_of_swap();
  // Before any thread exists, so that all of them block these.
  Inputs inputs{.signals = open_signals({SIGINT, SIGTERM, SIGHUP}),
                .supervisor = environment_variable("NOTIFY_SOCKET")};
  ::unsetenv("NOTIFY_SOCKET");
  if (settings.tls_cert)
    inputs.tls.emplace(*settings.tls_cert, settings.tls_key.value_or(*settings.tls_cert));

  const store::Layout layout(settings.home);
  // First, so that a mistake in these settings changes nothing.
  std::optional<store::SharedStorage> shared;
  if (const auto options = settings.shared_storage()) use_cluster(shared.emplace(*options), settings);
  service::require_matching_cluster(layout, settings.service.cluster.storage);
  store::open_storage(layout);
  // Declared before the lock, so that those who wait for us to stop are let go only after it is free.
  std::vector<Fd> stop_waiters;
  const auto lock = try_lock_file(layout.daemon_lock());
  if (!lock)
    fail(Code::wrong_state, "a daemon is already running for {}: end it first, with airlock stop",
         settings.home.native());
  // The CLI compares this with the process that it last started.
  note_pid(*lock, ::getpid());
  const server::OpenLog open_log(settings.log_level, settings.log_file);
  inputs.context = listen_tcp(settings.listen, settings.service.node.daemon_ports);
  inputs.metrics = listen_tcp(settings.metrics_listen, settings.service.node.daemon_ports);
  if (shared) {
    inputs.peers = listen_tcp(settings.advertise, settings.service.node.daemon_ports);
    service::join_cluster(layout, *shared);
  }
  const auto backend = make_backend();
  run_loop(run(settings, *backend, inputs, stop_waiters));
}

}  // namespace airlock::admin
