// The subcommands about this host and its daemon.
#include <algorithm>

#include "base/home.h"
#include "base/process.h"
#include "cli/connect.h"
#include "cli/output.h"
#include "daemon/doctor.h"

namespace airlock::cli {
namespace {

using daemon::Finding;
using daemon::Health;

std::string finding_text(const Finding& finding) {
  const std::string line =
      fmt::format("{:<9} {:<10} {}", name_of(finding.health), finding.topic, finding.detail);
  return finding.fix ? fmt::format("{}\n{:<20} fix: {}", line, "", *finding.fix) : line;
}

bool has_problem(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Health::problem, &Finding::health) > 0;
}

void stop_daemon(const client::Client& client) { client.open("POST", "/v1/daemon/stop").wait_until_closed(); }

// The first create makes the boot snapshot that later ones restore, and proves that everything works.
void try_a_sandbox(const client::Client& client) {
  client::Response lease = client.open("POST", "/v1/sandboxes", json::object{{"remove_on_disconnect", true}});
  client.call("DELETE", client::sandbox_path(text_of(lease.read_json(), "id")));
}

}  // namespace

void setup(const daemon::SetupOptions& options) {
  const Path home = default_home();
  const auto progress = [](std::string_view step) { report(fmt::format("==> {}", step)); };
  progress("Checking the host");
  const auto findings = daemon::examine_host(home);
  for (const auto& finding : findings) report(finding_text(finding));
  if (has_problem(findings))
    fail(Code::wrong_state, "this host cannot run sandboxes yet; the fixes are above");
  daemon::set_up(home, options, progress);

  progress("Starting a first sandbox");
  // A daemon that we left running would be in the way of an `airlock serve` with flags.
  const bool was_running = is_daemon_running(home);
  const auto client = connect_locally(home);
  std::exception_ptr failure;
  try {
    try_a_sandbox(client);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (!was_running) stop_daemon(client);
  if (failure) std::rethrow_exception(failure);
  progress("Ready. Try: airlock run -- uname -a");
}

int doctor(bool json) {
  const Path home = default_home();
  auto findings = daemon::examine_host(home);
  findings.push_back(daemon::examine_template(home));
  findings.push_back({"daemon", Health::ok,
                      is_daemon_running(home) ? "running" : "not running; it starts when it is needed"});
  if (json) {
    print_json(to_json(findings));
  } else {
    for (const auto& finding : findings) print_line(finding_text(finding));
  }
  return has_problem(findings) ? 1 : 0;
}

void serve(const daemon::ServeOptions& options) { daemon::serve(default_home(), options); }

void stop() {
  if (environment_variable("AIRLOCK_URL") || is_daemon_running(default_home())) {
    stop_daemon(connect());
  } else {
    complain("no daemon is running");
  }
}

}  // namespace airlock::cli
