#include "daemon/serve.h"

#include <algorithm>
#include <csignal>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/home.h"
#include "base/sockets.h"
#include "base/units.h"
#include "daemon/proxy_settings.h"
#include "daemon/server.h"
#include "daemon/v1/routes.h"
#include "store/storage.h"

namespace airlock::daemon {
namespace {

SocketAddress parse_endpoint(std::string_view flag, const std::string& text,
                             std::optional<uint16_t> default_port) {
  const bool bare_v6 = std::ranges::count(text, ':') > 1 && !text.starts_with('[');
  auto parts = bare_v6 ? HostPort{text} : split_host_port(text);
  const auto port = parts && parts->port ? parts->port : default_port;
  if (!parts || !port || parts->host.empty())
    fail(Code::invalid_request, "{} takes an IP address and a port, not {}", flag, quote(text));
  return SocketAddress::from(parts->host == "localhost" ? "127.0.0.1" : parts->host, *port);
}

sandbox::HostOptions host_options(const ServeOptions& options) {
  sandbox::HostOptions result{.upstream_cas = {options.upstream_ca.begin(), options.upstream_ca.end()}};
  for (const auto& server : options.dns)
    result.dns_servers.push_back(parse_endpoint("--dns", server, 53).str());
  for (const auto& range : options.allow_private) result.allow_private.push_back(policy::Cidr::parse(range));
  result.proxy = choose_proxy(options);
  if (options.ceiling)
    result.ceiling_file = options.ceiling == "none" ? "" : fs::absolute(*options.ceiling).native();
  if (options.audit_retention)
    result.audit_retention =
        options.audit_retention == "forever" ? 0ms : parse_duration(*options.audit_retention);
  result.engine = sandbox::EngineOptions::from_environment();
  if (options.engine) result.engine.engine = options.engine;
  result.engine.require_kvm = options.require_kvm;
  result.engine.emulated_cpu = options.emulated_cpu;
  if (options.disk_rate) result.engine.limits.disk_mib = parse_size_mib(*options.disk_rate);
  if (options.network_rate) result.engine.limits.network_mib = parse_size_mib(*options.network_rate);
  return result;
}

image::ImageOptions image_options(const ServeOptions& options) {
  image::ImageOptions result;
  if (options.max_image_size) result.max_bytes = parse_size_mib(*options.max_image_size) * kMiB;
  const auto pass_on = [&](const std::string& name, const std::string& value) {
    result.proxy_env.insert({{name, value}, {to_lower(name), value}});
  };
  if (options.proxy) pass_on("HTTPS_PROXY", options.proxy == "none" ? "" : *options.proxy);
  if (options.no_proxy) pass_on("NO_PROXY", *options.no_proxy);
  return result;
}

Fd listen_tcp(const SocketAddress& address) {
  Fd listener = listen_on(address);
  // A client whose machine has vanished must not hold its sandbox for ever.
  set_socket_option(listener.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(listener.get(), IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_socket_option(listener.get(), IPPROTO_TCP, TCP_KEEPINTVL, 10);
  return listener;
}

Task<> serve_until_stopped(v1::Api& api, Server& server, Fd tcp, Fd signal_source) {
  const Path socket = daemon_socket(api.host.layout.home());
  co_await api.service.recover();
  co_await api.images.sweep();
  // Now, so that --require-kvm fails at once and a fallback heads the log. Before set-up there is nothing to
  // try.
  const auto error = co_await attempt(discard_result(sandbox::choose_engine(api.host)));
  if (error && error->code() == Code::wrong_state) throw Error(*error);
  if (const auto& proxy = api.host.egress.proxy)
    spdlog::info("traffic goes out through the proxy at {}:{}", proxy->host, proxy->port);
  if (tcp) {
    spdlog::info("listening on http://{}", SocketAddress::local_of(tcp.get()).str());
    server.listen(std::move(tcp), Server::Access::by_key);
  }
  server.listen(listen_unix(socket), Server::Access::operator_only);
  const ScopeExit remove_socket([&] { ::unlink(socket.c_str()); });
  spdlog::info("listening on {}", socket.native());

  FdStream signals(std::move(signal_source));
  co_await race(discard_result(next_signal(signals)), api.stop_requested.wait());
  spdlog::info("stopping; sandboxes go on");
}

Task<> run(sandbox::Host& host, std::vector<Fd>& stop_waiters, Fd tcp, Fd signals,
           std::optional<PreviewBase> previews, image::ImageOptions image_options, size_t pool_size) {
  sandbox::Service service(host, pool_size, co_await this_executor);
  image::Images images(host, service, std::move(image_options));
  v1::Api api{host, service, images, previews, stop_waiters};
  if (tcp) api.url = "http://" + SocketAddress::local_of(tcp.get()).str();
  std::optional<e2b::Adapter> e2b;
  if (previews) e2b.emplace(host, service, images, *previews, co_await this_executor);
  Server server(co_await this_executor, v1::routes(api), host.catalog, service, previews,
                e2b ? &*e2b : nullptr);
  auto serving = finally(serve_until_stopped(api, server, std::move(tcp), std::move(signals)), server.stop());
  co_await finally(finally(std::move(serving), e2b ? e2b->stop() : yield()), service.shut_down());
}

}  // namespace

void serve(const Path& home, const ServeOptions& options) {
  sandbox::HostOptions settings = host_options(options);
  const image::ImageOptions images = image_options(options);
  const auto address =
      options.listen ? std::optional(parse_endpoint("--listen", *options.listen, {})) : std::nullopt;
  auto previews =
      options.preview_url ? std::optional(PreviewBase::parse(*options.preview_url)) : std::nullopt;
  ::umask(077);
  ignore_sigpipe();
  raise_descriptor_limit();
  // A core file would hold secrets.
  const rlimit no_core{};
  check(::setrlimit(RLIMIT_CORE, &no_core), "turn off core files");
  // Before any thread exists, so that all of them block these.
  Fd signals = open_signals({SIGINT, SIGTERM, SIGHUP});
  spdlog::set_default_logger(spdlog::stderr_logger_mt("airlock"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);

  const store::Layout layout(home);
  store::open_storage(layout);
  // Declared before the lock, so that those who wait for us to stop are let go only after it is free.
  std::vector<Fd> stop_waiters;
  const auto lock = try_lock_file(layout.daemon_lock());
  if (!lock)
    fail(Code::wrong_state, "a daemon is already running for {}: end it first, with airlock stop",
         home.native());
  Fd tcp = address ? listen_tcp(*address) : Fd();
  if (tcp) settings.daemon_port = SocketAddress::local_of(tcp.get()).port();
  if (tcp && !previews)
    previews = PreviewBase::parse(fmt::format("http://localhost:{}", settings.daemon_port));
  sandbox::Host host(layout, settings);

  run_loop(run(host, stop_waiters, std::move(tcp), std::move(signals), previews, images, options.pool));
}

}  // namespace airlock::daemon
