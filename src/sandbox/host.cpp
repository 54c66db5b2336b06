#include "sandbox/host.h"

#include "base/files.h"
#include "base/random.h"

namespace airlock::sandbox {
namespace {

// Even an idle guest wakes now and then, and at about twice this many an emulator gets nothing else done.
constexpr uint64_t kGuestsForEachCpu = 64;

// The PEM blocks of a file, each checked and rewritten, whatever line ends or text lie around them.
std::string certificates_in(const Path& file) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  const std::string text = read_file(file);
  std::string clean;
  try {
    for (size_t at = text.find(kBegin); at != std::string::npos; at = text.find(kBegin, at + 1)) {
      std::string block;
      for (const auto line : split(std::string_view(text).substr(at, text.find(kBegin, at + 1) - at), '\n')) {
        if (!trim(line).empty()) block.append(trim(line)).append("\n");
      }
      clean += Certificate::from_pem(block).pem();
    }
  } catch (const Error&) {
    fail(Code::invalid_request, "{} has a damaged certificate", file.native());
  }
  if (clean.empty()) fail(Code::invalid_request, "{} has no PEM certificate", file.native());
  return clean;
}

wire::Egress prepare_egress(const store::Layout& layout, const HostOptions& options) {
  std::string roots;
  for (const auto& file : options.upstream_cas) roots += certificates_in(file);
  roots += read_file_if_present("/etc/ssl/certs/ca-certificates.crt").value_or("");
  replace_file(layout.upstream_roots(), roots, 0644);
  return {options.dns_servers, options.allow_private, layout.upstream_roots(), options.daemon_ports,
          options.proxy};
}

Task<> create_then(const Path& folder, const std::function<Task<>(Path)>& work) {
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  co_await work(folder);
}

Task<JailStrength> start_gateway(vm::Shim& shim) {
  co_await shim.call(wire::Prepare{companion_program("airlock-gateway"), {.roots_file = "/dev/null"}});
  co_await shim.call(wire::Configure{});
  co_return co_await shim.call(wire::DescribeJail{});
}

}  // namespace

Host::Host(store::Layout state, const HostOptions& options)
    : layout(std::move(state)),
      catalog(layout.catalog()),
      vault(layout.keys()),
      projects(catalog),
      quotas(projects, options.max_running.value_or(kGuestsForEachCpu * Capacity::measure(layout).cpus),
             available_memory_mib),
      secrets(catalog, vault),
      header_rules(catalog, vault, secrets),
      policies(catalog, projects, secrets, options.ceiling_file, options.proxy && !options.proxy->any_host),
      audit(layout.audit(), options.audit_retention, options.audit_limit_bytes),
      disk(layout),
      authority(catalog, vault),
      engines(layout, catalog, options.engine),
      limits(options.engine.limits),
      egress(prepare_egress(layout, options)),
      agent(read_file(companion_program("airlock-guest"))) {}

Task<> with_scratch_folder(Host& host, std::function<Task<>(Path)> work) {
  const Path folder = host.layout.daemon_scratch() / random_id();
  co_await finally(create_then(folder, work), offload([&] { remove_tree(folder); }));
}

Path companion_program(std::string_view name) {
  Path program = own_executable().parent_path() / name;
  if (!fs::exists(program))
    fail(Code::wrong_state, "{} is missing: it is built and installed with airlock", program.native());
  return program;
}

Task<JailStrength> try_jail(Path folder) {
  const auto shim = co_await vm::Shim::spawn(companion_program("airlock-shim"), folder);
  JailStrength strength;
  const auto error = co_await attempt(store_result(start_gateway(*shim), strength));
  co_await shim->stop();
  if (!error) co_return strength;
  const std::string log = read_file_if_present(folder / wire::kGatewayLogFile).value_or("");
  throw Error(error->code(), log.empty() ? error->what() : printable(trim(log)));
}

}  // namespace airlock::sandbox
