#include "sandbox/shims.h"

#include "base/files.h"
#include "sandbox/host.h"

namespace airlock::sandbox {

void SpareShims::note_demand(uint64_t rate_mib) {
  if (ready.empty()) network_mib = rate_mib;
  last_asked = SteadyClock::now();
  asked.notify_all();
}

Task<std::unique_ptr<vm::Shim>> start_shim(Host& host, Path folder, uint64_t network_mib,
                                           std::optional<Path> audit_file) {
  auto shim = co_await vm::Shim::spawn(companion_program("airlock-shim"), folder);
  const wire::Prepare request{.gateway_program = companion_program("airlock-gateway"),
                              .egress = host.egress,
                              .network_mib = network_mib,
                              .audit_file = audit_file,
                              .standby = !audit_file,
                              .data_folder = host.layout.data(),
                              .pool_image = host.disk.space().pool_image()};
  if (const auto error = co_await attempt(shim->prepare(request))) {
    co_await shim->stop();
    throw Error(*error);
  }
  co_return shim;
}

Task<std::unique_ptr<vm::Shim>> take_spare_shim(Host& host, Path folder, uint64_t network_mib) {
  SpareShims& spares = host.spare_shims;
  spares.note_demand(network_mib);
  if (spares.ready.empty() || spares.network_mib != network_mib) co_return nullptr;
  auto shim = std::move(spares.ready.back());
  spares.ready.pop_back();
  co_await shim->move_to(folder);
  co_return shim;
}

Task<> discard_shim(vm::Shim& shim) {
  co_await shim.stop();
  co_await offload([&] { remove_tree(shim.folder()); });
}

}  // namespace airlock::sandbox
