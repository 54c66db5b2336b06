#include "cli/session/connect.h"

#include <thread>

#include <poll.h>
#include <unistd.h>

#include "admin/settings.h"
#include "base/os/files.h"
#include "base/os/home.h"
#include "base/os/process.h"
#include "base/os/sockets.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// Beside our own: the settings of a proxy, those of the package managers, which the presets follow, and where
// skopeo finds logins.
constexpr auto kPassedVariables = std::to_array<const char*>(
    {"PATH", "HOME", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "XDG_CONFIG_HOME", "APT_CONFIG",
     "PIP_CONFIG_FILE", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "NPM_CONFIG_REGISTRY",
     "npm_config_registry", "NPM_CONFIG_USERCONFIG", "XDG_RUNTIME_DIR", "DOCKER_CONFIG",
     "REGISTRY_AUTH_FILE"});

Path start_lock(const Path& home) { return home / "start.lock"; }

void start_daemon(const Path& home) {
  // It would lack the bucket's credentials, and be in the way of the daemon that has them.
  if (admin::load_settings().database)
    fail(Code::unreachable,
         "the daemon is not running, and one of a cluster is not started on demand: start it with airlock "
         "serve, or through its service");
  create_home(home);
  // Of several commands that begin at once, one starts the daemon and the others wait here.
  const Fd lock = lock_file(start_lock(home));
  if (is_daemon_running(home)) return;

  const Fd log = open_file(daemon_log(home), O_RDWR | O_CREAT | O_APPEND);
  const off_t log_start = ::lseek(log.get(), 0, SEEK_END);
  // A bare environment: ours may well hold the very token that is about to be stored.
  std::vector<std::string> env = admin::setting_variables();
  for (const char* name : kPassedVariables) {
    if (const auto value = environment_variable(name)) env.push_back(fmt::format("{}={}", name, *value));
  }
  const Path log_file = admin::load_settings().log_file.value_or(daemon_log(home));
  const Spawning child =
      begin_spawn({.argv = {own_executable(), "serve", "--home", home, "--log-file", log_file},
                   .env = std::move(env),
                   .fds = {-1, log.get(), log.get()},
                   .new_session = true,
                   .prepare = [] { fs::current_path("/"); }});
  Process daemon = Process::adopt(child.pid);
  // It may be taking over sandboxes, which would die with it if it were killed.
  const ScopeExit leave_running([&] { daemon.disown(); });
  throw_if_spawn_failed(read_all(child.report.get(), 65536));
  note_pid(lock, child.pid);

  std::optional<SteadyClock::time_point> ended_at;
  for (int round = 0; !is_daemon_running(home); ++round) {
    std::this_thread::sleep_for(5ms);
    if (round == 400 && ::isatty(STDERR_FILENO) != 0)
      report("airlock: the daemon is starting; trying KVM can take a minute");
    pollfd ended{.fd = daemon.pidfd(), .events = POLLIN};
    if (!ended_at && ::poll(&ended, 1, 0) > 0) ended_at = SteadyClock::now();
    // It may have lost to one that was started by hand, and is not listening yet.
    if (!ended_at || elapsed_since(*ended_at) < 2s) continue;
    ::lseek(log.get(), log_start, SEEK_SET);
    fail(Code::unreachable, "the daemon did not start:\n{}", trim(read_all(log.get(), size_t{1} << 20)));
  }
}

// One of our own would be in the unit's way.
void start_service() {
  if (const auto variables = admin::setting_variables(); !variables.empty()) {
    fail(Code::invalid_request,
         "{} would not reach airlock.service: unset it, and put the setting in /etc/airlock/config.toml",
         split(variables.front(), '=').front());
  }
  if (!Process::spawn({.argv = {"systemctl", "start", "airlock.service"}}).wait().success())
    fail(Code::unreachable, "the daemon did not start: journalctl -u airlock says why");
}

}  // namespace

bool is_system_service() {
  if (::geteuid() != 0 || environment_variable("AIRLOCK_HOME") || environment_variable("AIRLOCK_CONFIG") ||
      !fs::exists("/run/systemd/system"))
    return false;
  return Process::spawn({.argv = {"systemctl", "is-enabled", "--quiet", "airlock.service"}}).wait().success();
}

bool is_daemon_running(const Path& home) { return connect_unix(daemon_socket(home), 0).has_value(); }

bool was_started_on_demand(const Path& home) {
  const auto started = read_file_if_present(start_lock(home));
  return started && !started->empty() && started == read_file_if_present(daemon_lock(home));
}

client::Client connect_locally(const Path& home) {
  // Whoever owns the socket would be sent every secret that is stored.
  require_own_home(home);
  if (!is_daemon_running(home)) is_system_service() ? start_service() : start_daemon(home);
  return client::Client::for_socket(daemon_socket(home));
}

client::Client connect() {
  const auto url = environment_variable("AIRLOCK_URL");
  const auto client = url ? client::Client::for_url(*url, environment_variable("AIRLOCK_API_KEY"),
                                                    environment_variable("AIRLOCK_CA"))
                          : connect_locally(admin::find_home());
  return client.with_header(api::kProjectHeader, environment_variable("AIRLOCK_PROJECT"));
}

}  // namespace airlock::cli
