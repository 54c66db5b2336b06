// The subcommands about this host and its daemon.
#include <algorithm>

#include <unistd.h>

#include "admin/doctor.h"
#include "admin/host_advice.h"
#include "base/os/process.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

using admin::Finding;
using admin::Health;

std::string finding_text(const Finding& finding) {
  const std::string line =
      fmt::format("{:<9} {:<10} {}", name_of(finding.health), finding.topic, finding.detail);
  return finding.fix ? fmt::format("{}\n{:<20} fix: {}", line, "", *finding.fix) : line;
}

bool has_problem(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Health::problem, &Finding::health) > 0;
}

void stop_daemon(const client::Client& client, const api::StopDaemon& body = {}) {
  client.open(api::kStopDaemon(), body).wait_until_closed();
}

// Its flags may have chosen another engine than the doctor would.
std::string describe_daemon(const Path& home, bool is_set_up) {
  if (!is_daemon_running(home)) return "not running; it starts when it is needed";
  return is_set_up ? "running, with the engine " + connect_locally(home).call(api::kDescribeDaemon()).engine
                   : "running";
}

// The first create makes the boot snapshot that later ones restore, and proves that everything works.
api::Sandbox try_a_sandbox(const Path& home) {
  // A daemon that we left running would be in the way of an `airlock serve` with flags.
  const bool was_running = is_daemon_running(home);
  const auto client = connect_locally(home);
  api::Sandbox sandbox;
  std::exception_ptr failure;
  try {
    api::CreateSandbox body;
    body.remove_on_disconnect = true;
    client::Response lease = client.open(api::kCreateSandbox(), body);
    sandbox = lease.read_as<api::Sandbox>();
    client.call(api::kRemoveSandbox(sandbox.id));
  } catch (const Error&) {
    failure = std::current_exception();
  }
  if (!was_running) stop_daemon(client);
  if (failure) std::rethrow_exception(failure);
  return sandbox;
}

}  // namespace

void setup(const admin::SetupOptions& options) {
  const Path home = admin::load_settings().home;
  const auto progress = [begun = SteadyClock::now()](std::string_view step) {
    const auto seconds = elapsed_since(begun).count() / 1000;
    report(step.starts_with(' ') ? fmt::format("    {}:{:02}{}", seconds / 60, seconds % 60, step)
                                 : fmt::format("==> {}", step));
  };
  progress("Checking the host");
  admin::prepare_storage(home, options);
  auto findings = admin::examine_host(home);
  for (const auto& finding : findings) report(finding_text(finding));
  // With no usable QEMU there is no way to try KVM first, but Firecracker alone will do.
  const bool needs_firecracker = ::access("/dev/kvm", R_OK | W_OK) == 0 &&
                                 std::erase_if(findings, [](const Finding& finding) {
                                   return finding.topic == "engine" && finding.health == Health::problem;
                                 }) > 0;
  if (has_problem(findings))
    fail(Code::wrong_state, "this host cannot run sandboxes yet; the fixes are above");
  admin::set_up(home, options, progress);
  if (needs_firecracker) admin::add_firecracker(home, options, progress);

  progress("Choosing an engine, and starting a first sandbox");
  api::Sandbox sandbox = try_a_sandbox(home);
  if (sandbox.isolation == api::Isolation::hardware && admin::add_firecracker(home, options, progress)) {
    if (is_daemon_running(home))
      progress("The running daemon will use Firecracker only after a restart: run airlock stop");
    sandbox = try_a_sandbox(home);
  }
  if (const std::string reason = text_of(sandbox.fallback_reason); !reason.empty())
    progress(fmt::format(
        "{} What was tried: {}",
        sandbox.isolation == api::Isolation::jail
            ? "KVM does not work on this host, so sandboxes get an emulated CPU, which is much slower.\n   "
            : "Firecracker cannot be used on this host, so sandboxes run under QEMU.\n   ",
        reason));
  if (is_system_service()) connect_locally(home);
  progress(fmt::format("Ready, with the engine {}. Try: airlock run -- uname -a", sandbox.engine));
}

int doctor(bool json) {
  const Path home = admin::load_settings().home;
  auto findings = admin::examine_host(home);
  std::ranges::move(admin::examine_hardening("/"), std::back_inserter(findings));
  findings.push_back({"home", Health::ok, home});
  findings.push_back(admin::examine_template(home));
  findings.push_back({"daemon", Health::ok, describe_daemon(home, findings.back().health == Health::ok)});
  if (json) {
    print_json(to_json(findings));
  } else {
    for (const auto& finding : findings) print_line(finding_text(finding));
  }
  return has_problem(findings) ? 1 : 0;
}

void serve(const admin::SettingFlags& flags) { admin::serve(admin::load_settings(flags)); }

void stop(bool suspend) {
  if (suspend) {
    // Sandboxes may be running with no daemon, so one is started if need be.
    stop_daemon(connect(), {.suspend = true});
  } else if (environment_variable("AIRLOCK_URL") || is_daemon_running(admin::find_home())) {
    stop_daemon(connect());
  } else {
    print_notice("no daemon is running");
  }
}

}  // namespace airlock::cli
