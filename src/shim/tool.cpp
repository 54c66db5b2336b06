#include "shim/tool.h"

#include <sys/stat.h>

#include "base/os/interface.h"
#include "base/os/sockets.h"
#include "base/units.h"
#include "jail/jail.h"
#include "net/http/connection.h"
#include "outbound/dialer.h"

namespace airlock::shim {
namespace {

constexpr uint16_t kProxyPort = 3128;
constexpr size_t kMaxTunnels = 64;

// A tool's only way out. It takes only CONNECT, and dials as it would for a sandbox.
class ToolProxy {
 public:
  ToolProxy(const wire::ToolNetwork& network, const Executor& executor)
      : dialer_(network.egress), tunnels_(executor) {
    dialer_.set_rulebook(network.rulebook);
  }

  Task<> run(Fd listener) { return tunnels_.run_with(accept_all(Pollable(std::move(listener)))); }
  const std::string& last_failure() const { return last_failure_; }

 private:
  Task<> accept_all(Pollable listener) {
    for (;;) {
      co_await tunnels_.drain(kMaxTunnels - 1);
      tunnels_.spawn(discard_result(attempt(serve(co_await accept_from(listener)))));
    }
  }

  Task<> serve(Fd socket) {
    FdStream near(std::move(socket));
    http::Connection client(near);
    const auto head = co_await client.read_head(http::Parser::Expect::request);
    if (!head) co_return;
    outbound::Dialer::Dialled dialled;
    if (const auto error = co_await attempt(store_result(dial(*head), dialled))) {
      // Clients retry in plain HTTP, and the first refusal is the one that explains.
      if (head->method == "CONNECT") last_failure_ = error->what();
      co_return co_await near.write("HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n");
    }
    co_await near.write("HTTP/1.1 200 OK\r\n\r\n");
    FdStream far(std::move(dialled.socket));
    http::Connection origin(far);
    co_await http::splice(client, origin);
  }

  Task<outbound::Dialer::Dialled> dial(const http::Head& head) {
    const auto place = split_host_port(head.target);
    if (head.method != "CONNECT" || !place || !place->port) fail(Code::forbidden, "only HTTPS is allowed");
    policy::Destination destination{.address = policy::Address::try_parse(place->host), .port = *place->port};
    if (destination.address) destination.protocol = policy::Protocol::tcp;
    if (!destination.address) destination.host = policy::HostName::parse(place->host);
    co_return co_await dialer_.dial({.destination = destination}, tunnels_);
  }

  outbound::Dialer dialer_;
  TaskGroup tunnels_;
  std::string last_failure_;
};

Fd listen_inside(const jail::NetworkNamespace& network) {
  auto sockets = network.open_inside([] {
    Interface("lo").bring_up();
    std::vector<Fd> opened;
    opened.push_back(listen_on(SocketAddress::from("127.0.0.1", kProxyPort)));
    return opened;
  });
  return std::move(sockets.at(0));
}

}  // namespace

Task<wire::ToolExit> run_tool_in_jail(Path folder, wire::RunTool request, std::vector<Fd> streams) {
  const auto uids = jail::spare_uids();
  const jail::NetworkNamespace network(uids.has_value());
  jail::Spec spec{.name = fmt::format("airlock-{}-tool", folder.filename().native()),
                  .limits = {.cpu_percent = 400,
                             .memory_bytes = 4 * kGiB,
                             .tasks = 512,
                             .file_bytes = request.file_bytes,
                             .descriptors = 4096},
                  .cgroup_ledger = folder / wire::kCgroupsFile,
                  .program = request.program,
                  .arguments = request.arguments,
                  .uid = uids ? std::optional(request.uid.value_or(uids->first)) : std::nullopt,
                  .env = request.env,
                  // skopeo gives the files of an OCI archive their owners.
                  .seccomp_options = {.may_connect = request.network.has_value(), .ignores_chown = true}};
  for (const auto& mount : request.mounts)
    spec.mounts.push_back({mount.source, mount.target, mount.writable});
  for (const Fd& stream : streams) spec.fds.push_back(stream.get());
  std::optional<ToolProxy> proxy;
  Fd listener;
  if (request.network) {
    proxy.emplace(*request.network, co_await this_executor);
    listener = listen_inside(network);
    for (const char* name : {"HTTPS_PROXY", "HTTP_PROXY"})
      spec.env.push_back(fmt::format("{}=http://127.0.0.1:{}", name, kProxyPort));
  }
  // The next tool has another uid, and must be able to read what this one makes.
  ::umask(022);
  jail::Jail jail(spec, network);
  streams.clear();

  ExitStatus status;
  co_await race(store_result(jail.exited(), status),
                proxy ? proxy->run(std::move(listener)) : wait_forever());
  co_return wire::ToolExit{status.code, jail.ran_out_of_memory(), proxy ? proxy->last_failure() : ""};
}

}  // namespace airlock::shim
