#include "node/shims.h"

#include "base/os/files.h"

namespace airlock::node {

Task<std::unique_ptr<vm::Shim>> Shims::start(Path folder, uint64_t network_mib,
                                             std::optional<Path> audit_file) {
  const wire::Prepare request{.gateway_program = backend_.gateway_program(),
                              .egress = egress_,
                              .network_mib = network_mib,
                              .audit_file = audit_file,
                              .standby = !audit_file,
                              .data_folder = disk_.data_folder(),
                              .pool_image = disk_.space().pool_image(),
                              .cgroup = cgroup_};
  auto shim = co_await backend_.spawn_shim(folder);
  if (const auto error = co_await attempt(shim->prepare(request))) {
    co_await shim->stop();
    throw Error(*error);
  }
  co_return shim;
}

Task<> Shims::clear_folder(Path folder) {
  if (const auto shim = co_await find(folder)) co_await shim->stop();
  co_await offload_bulk([&] { remove_tree(folder); });
}

Task<> Shims::clear_subfolders(Path folder, std::string kept) {
  const auto stale_folders = co_await offload([&] {
    std::vector<Path> found;
    std::error_code missing;
    for (const auto& entry : fs::directory_iterator(folder, missing)) {
      if (entry.is_directory() && entry.path().filename() != kept) found.push_back(entry);
    }
    return found;
  });
  for (const auto& machine : stale_folders) co_await clear_folder(machine);
}

Task<std::unique_ptr<vm::Shim>> Shims::take_spare(Path folder, uint64_t network_mib) {
  if (spares_.empty()) spares_network_mib_ = network_mib;
  demand_.note_request();
  announce_demand();
  if (spares_.empty() || spares_network_mib_ != network_mib) co_return nullptr;
  auto shim = std::move(spares_.back());
  spares_.pop_back();
  co_await shim->move_to(folder);
  co_return shim;
}

Task<bool> Shims::add_spare(Path folder) {
  const uint64_t network_mib = spares_network_mib_;
  auto shim = co_await start(folder, network_mib, std::nullopt);
  if (expected_) {
    const auto machine = expected_->first->machine(*shim, expected_->second);
    co_await try_to("prepare the jail of a spare shim", machine->prepare_restore());
  }
  if (network_mib != spares_network_mib_) co_return false;
  spares_.push_back(std::move(shim));
  co_return true;
}

Task<> Shims::discard_spares(size_t kept) {
  while (spares_.size() > kept) {
    const auto shim = std::move(spares_.back());
    spares_.pop_back();
    co_await discard_shim(*shim);
  }
}

Task<> discard_shim(vm::Shim& shim) {
  co_await shim.stop();
  co_await offload_bulk([&] { remove_tree(shim.folder()); });
}

}  // namespace airlock::node
