#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {

std::vector<Route> routes(Api& api) {
  const auto to = [&api](Handler* handler) { return std::bind_front(handler, std::ref(api)); };
  constexpr bool kOperatorOnly = true;
  return {
      {"POST", "/v1/sandboxes", to(create_sandbox)},
      {"GET", "/v1/sandboxes", to(list_sandboxes), {"state", "label", "after", "limit"}},
      {"GET", "/v1/sandboxes/{id}", to(get_sandbox)},
      {"PATCH", "/v1/sandboxes/{id}", to(update_sandbox)},
      {"DELETE", "/v1/sandboxes/{id}", to(remove_sandbox)},
      {"POST", "/v1/sandboxes/{id}/pause", to(pause_sandbox)},
      {"POST", "/v1/sandboxes/{id}/suspend", to(suspend_sandbox)},
      {"POST", "/v1/sandboxes/{id}/resume", to(resume_sandbox)},
      {"POST", "/v1/sandboxes/{id}/fork", to(fork_sandbox)},
      {"POST", "/v1/sandboxes/{id}/rollback", to(roll_back_sandbox)},
      {"POST", "/v1/sandboxes/{id}/snapshots", to(create_snapshot)},
      {"POST", "/v1/sandboxes/{id}/exec", to(exec)},
      {"GET", "/v1/sandboxes/{id}/commands", to(list_commands), {"state", "after", "limit"}},
      {"GET", "/v1/sandboxes/{id}/commands/{command}", to(get_command)},
      {"GET", "/v1/sandboxes/{id}/commands/{command}/output", to(read_output), {"offset", "follow"}},
      {"POST", "/v1/sandboxes/{id}/commands/{command}/stdin", to(write_stdin), {"close", "offset"}},
      {"POST", "/v1/sandboxes/{id}/commands/{command}/close", to(close_output)},
      {"POST", "/v1/sandboxes/{id}/commands/{command}/signal", to(signal_command)},
      {"POST", "/v1/sandboxes/{id}/commands/{command}/resize", to(resize_command)},
      {"GET", "/v1/sandboxes/{id}/stat", to(stat_path), {"path", "user"}},
      {"GET", "/v1/sandboxes/{id}/file", to(read_file), {"path", "user"}},
      {"PUT", "/v1/sandboxes/{id}/file", to(write_file), {"path", "user", "mode"}},
      {"GET", "/v1/sandboxes/{id}/archive", to(read_archive), {"path", "user"}},
      {"PUT", "/v1/sandboxes/{id}/archive", to(write_archive), {"path", "user", "owner"}},
      {"GET", "/v1/sandboxes/{id}/diff", to(list_changes), {"after", "limit"}},
      {"PUT", "/v1/sandboxes/{id}/ports/{port}", to(open_port)},
      {"DELETE", "/v1/sandboxes/{id}/ports/{port}", to(close_port)},
      {"GET", "/v1/sandboxes/{id}/ports/{port}/tunnel", to(tunnel)},
      {"GET", "/v1/sandboxes/{id}/audit", to(read_audit), {"follow", "after", "limit"}},
      {"GET", "/v1/snapshots", to(list_snapshots), {"sandbox", "label", "after", "limit"}},
      {"POST", "/v1/snapshots", to(import_snapshot), {"name", "label", "ttl_ms"}},
      {"GET", "/v1/snapshots/{snapshot}", to(get_snapshot)},
      {"DELETE", "/v1/snapshots/{snapshot}", to(remove_snapshot)},
      {"GET", "/v1/snapshots/{snapshot}/export", to(export_snapshot)},
      {"GET", "/v1/secrets", to(list_secrets), {"after", "limit"}},
      {"PUT", "/v1/secrets/{name}", to(set_secret)},
      {"DELETE", "/v1/secrets/{name}", to(remove_secret)},
      {"POST", "/v1/keys", to(create_key), {}, kOperatorOnly},
      {"GET", "/v1/keys", to(list_keys), {"after", "limit"}, kOperatorOnly},
      {"DELETE", "/v1/keys/{key}", to(remove_key), {}, kOperatorOnly},
      {"GET", "/v1/daemon", to(describe_daemon)},
      {"POST", "/v1/daemon/stop", to(stop_daemon), {}, kOperatorOnly},
      {"GET", "/openapi.json", to(describe_api)},
  };
}

}  // namespace airlock::daemon::v1
