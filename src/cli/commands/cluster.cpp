// The subcommands about a cluster and its hosts.
#include "admin/cluster.h"

#include "cli/commands/actions.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

std::string host_or_current(const client::Client& client, const OptionalString& host) {
  if (host) return *host;
  if (!client.is_local()) fail(Code::invalid_request, "name the host: airlock host ls shows them");
  const auto hosts = client.call(api::kListHosts()).items;
  const auto current = std::ranges::find(hosts, true, &api::Host::is_current);
  if (current == hosts.end()) fail(Code::host_not_found, "this host is not in the cluster's list of hosts");
  return current->id;
}

}  // namespace

void list_hosts(const ListOptions& format) {
  const auto to_row = [](const api::Host& host) -> Strings {
    return {host.id,
            host.name,
            host.state.str(),
            fmt::format("{}/{}", host.sandboxes, host.max_running),
            format_mib(host.available_memory_mib),
            host.engine,
            host.version,
            host.address};
  };
  print_list<api::Host>(connect().open(api::kListHosts()).read_json().at("items").as_array(), format,
                        {"ID", "NAME", "STATE", "SANDBOXES", "FREE MEMORY", "ENGINE", "VERSION", "ADDRESS"},
                        to_row);
}

int drain_host(const OptionalString& host, bool json) {
  const auto client = connect();
  const api::Drained result = client.call(api::kDrainHost(host_or_current(client, host)));
  if (json) {
    print_json(to_json(result));
  } else {
    print_line(fmt::format("{} moved to other hosts, {} suspended in the bucket", result.moved.size(),
                           result.suspended.size()));
    for (const auto& [id, reason] : result.left)
      print_notice(fmt::format("{} is still on the host: {}", id, reason));
  }
  return result.left.empty() ? 0 : 1;
}

void undrain_host(const OptionalString& host) {
  const auto client = connect();
  client.call(api::kUndrainHost(host_or_current(client, host)));
}

void import_into_cluster() {
  const auto counts = admin::import_state_folder(admin::load_settings());
  print_line(fmt::format(
      "Imported {} sandboxes, {} snapshots, {} templates, {} volumes, {} secrets and {} keys. This state "
      "folder is now the cluster's first host.",
      counts.sandboxes, counts.snapshots, counts.templates, counts.volumes, counts.secrets, counts.keys));
}

void add_master_key(const std::string& file) {
  admin::add_master_key(admin::load_settings(), file);
  print_line(
      "The new key opens the cluster too. Give it to every host, and then run airlock cluster retire-keys "
      "with it.");
}

void retire_master_keys() {
  print_line(fmt::format("Retired {} master keys", admin::retire_master_keys(admin::load_settings())));
}

}  // namespace airlock::cli
