// The part of Lifecycle that keeps a guest's gateway in line with the record.
#include "sandbox/lifecycle.h"

namespace airlock::sandbox {
namespace {

// A change of a secret or a ceiling waits this long for any one sandbox.
constexpr Duration kGatewayTimeout = 5s;
// A gateway that has only just been started may take longer on a busy host.
constexpr Duration kNewGatewayTimeout = 60s;
// Each writes out a guest's memory.
constexpr size_t kReplacementsAtOnce = 8;

int64_t next_serial() { return SteadyClock::now().time_since_epoch().count(); }

wire::Configure gateway_settings(Host& host, const store::SandboxRecord& record) {
  const Identity identity = host.authority.issue_intermediate(record.id);
  auto credentials = host.secrets.credentials(record.project, record.bindings);
  const policy::Rulebook rulebook = host.policies.rulebook(record, credentials);
  // Header rules are added after the rulebook is made, since unlike secrets they do not allow their hosts.
  std::ranges::move(host.header_rules.credentials(record.project, record.header_rules),
                    std::back_inserter(credentials));
  return {.rulebook = rulebook,
          .credentials = credentials,
          .ca_certificate = identity.certificate.pem(),
          .ca_key = identity.key.pem(),
          .serial = next_serial(),
          .required_features = wire::Features::of_this_program().names,
          .audit_limit_bytes = host.audit.limit_bytes(),
          .has_guessed_at_token = record.has_guessed_at_token};
}

// A shim that would ignore some of the restrictions is told to allow nothing.
Task<> deliver_settings(Instance& instance, wire::Configure settings) {
  co_await instance.check_features();
  if (instance.is_outdated())
    settings = {
        .ca_certificate = settings.ca_certificate, .ca_key = settings.ca_key, .serial = settings.serial};
  co_await instance.shim().call(settings);
}

}  // namespace

Task<> Lifecycle::refresh_gateway() {
  // A new ceiling may ask, which those who follow this sandbox's approvals have to hear of.
  note_change();
  return configure_gateway(kGatewayTimeout);
}

Task<> Lifecycle::enforce_policy() { return configure_gateway(kNewGatewayTimeout); }

Task<> Lifecycle::configure_gateway(Duration timeout) {
  ++gateway_changes_;
  std::shared_ptr<Instance> instance;
  const auto error =
      co_await attempt(with_timeout(timeout, "the sandbox's shim", send_gateway_settings(instance)));
  if (!error) co_return;
  gateway_is_stale_ = true;
  note_change();
  // A guest that has been suspended or removed meanwhile needs no settings.
  if (!instance || instance_) throw Error(*error);
}

Task<> Lifecycle::send_gateway_settings(std::shared_ptr<Instance>& instance) {
  const auto lock = co_await gateway_mutex_.lock();
  instance = instance_;
  if (!instance) co_return;
  const uint64_t changes = gateway_changes_;
  const auto settings = co_await offload([&, record = record_] { return gateway_settings(host_, record); });
  if (!co_await removal_forced_.unless_set(deliver_settings(*instance, settings)))
    fail(Code::unreachable, "the sandbox was removed");
  // A later change may have given up waiting for this one, and is not in these settings.
  if (changes == gateway_changes_) gateway_is_stale_ = false;
}

bool Lifecycle::needs_new_shim() const {
  return instance_ && instance_->is_outdated() && record_.state == store::SandboxState::running &&
         !has_failed_to_replace_shim_;
}

// A VMM cannot change its shim, so the guest is saved and restored. Its commands go on.
Task<> Lifecycle::replace_outdated_shim() {
  if (!needs_new_shim()) co_return;
  while (host_.shim_replacements.count() >= kReplacementsAtOnce)
    co_await host_.shim_replacements.wait_for_one_to_leave();
  const auto entry = host_.shim_replacements.enter();
  // The guest keeps its room meanwhile, since the quota may have been lowered since it started.
  reserved_ = footprint_of(record_);
  const ScopeExit release([this] {
    reserved_ = {};
    note_change();
  });
  if (const auto error = co_await attempt(run_suspend())) {
    has_failed_to_replace_shim_ = true;
    co_return co_await report_incident(
        "cut_off",
        fmt::format("its gateway is too old to enforce this release's rules, and cannot be replaced ({}); "
                    "it has no network until it is suspended and resumed",
                    error->what()));
  }
  const auto error = co_await attempt(run_resume());
  co_await report_incident(
      "gateway_replaced",
      fmt::format("its gateway was too old to enforce this release's rules{}{}",
                  error ? ", and it is left suspended: " : "", error ? error->what() : ""));
  if (error) throw Error(*error);
}

}  // namespace airlock::sandbox
