// The part of Lifecycle that keeps a guest's gateway in line with the record.
#include "service/sandboxes/lifecycle.h"

namespace airlock::service {
namespace {

// A change of a secret or a ceiling waits this long for any one sandbox.
constexpr Duration kGatewayTimeout = 5s;
// A gateway that has only just been started may take longer on a busy host.
constexpr Duration kNewGatewayTimeout = 60s;

// A shim that would ignore some of the restrictions is told to allow nothing.
Task<> deliver_settings(node::Guest& guest, wire::Configure settings) {
  co_await guest.check_features();
  if (guest.is_outdated())
    settings = {
        .ca_certificate = settings.ca_certificate, .ca_key = settings.ca_key, .serial = settings.serial};
  co_await guest.shim().call(settings);
}

}  // namespace

Task<> Lifecycle::refresh_gateway() {
  // A new ceiling may ask, which those who follow this sandbox's approvals have to hear of.
  if (guest_) note_change();
  return configure_gateway(kGatewayTimeout);
}

Task<> Lifecycle::enforce_policy() { return configure_gateway(kNewGatewayTimeout); }

Task<> Lifecycle::configure_gateway(Duration timeout) {
  ++gateway_changes_;
  std::shared_ptr<node::Guest> guest;
  const auto error =
      co_await attempt(with_timeout(timeout, "the sandbox's shim", send_gateway_settings(guest)));
  if (!error) co_return;
  gateway_is_stale_ = true;
  note_change();
  // A guest that has been suspended or removed meanwhile needs no settings.
  if (!guest || guest_) throw Error(*error);
}

Task<> Lifecycle::send_gateway_settings(std::shared_ptr<node::Guest>& guest) {
  const auto lock = co_await gateway_mutex_.lock();
  guest = guest_;
  if (!guest) co_return;
  const uint64_t changes = gateway_changes_;
  // First, since only what was stored before a deadline was granted is sure to be in the settings.
  const auto deadline = store_.hosts().lease_deadline();
  auto settings = co_await offload([&, record = record_] { return gateway_settings_.for_sandbox(record); });
  settings.lease_deadline = deadline;
  require_owned();
  if (!co_await removal_forced_.unless_set(deliver_settings(*guest, settings)))
    fail(Code::unreachable, "the sandbox was removed");
  // A later change may have given up waiting for this one, and is not in these settings.
  if (changes == gateway_changes_) gateway_is_stale_ = false;
}

bool Lifecycle::needs_new_shim() const {
  return guest_ && guest_->is_outdated() && record_.state == SandboxState::running &&
         !has_failed_to_replace_shim_;
}

// A VMM cannot change its shim, so the guest is saved and restored. Its commands go on.
Task<> Lifecycle::replace_outdated_shim() {
  if (!needs_new_shim()) co_return;
  const auto entry = co_await node_.begin_shim_replacement();
  const Cause cause{CauseKind::upgrade, "its gateway is being replaced"};
  // The guest keeps its room meanwhile, since the quota may have been lowered since it started.
  reserved_ = footprint_of(record_);
  const ScopeExit release([this] {
    reserved_ = {};
    note_change();
  });
  if (const auto error = co_await attempt(run_suspend(cause))) {
    has_failed_to_replace_shim_ = true;
    co_return co_await report_incident(
        "cut_off",
        fmt::format("its gateway is too old to enforce this release's rules, and cannot be replaced ({}); "
                    "it has no network until it is suspended and resumed",
                    error->what()),
        cause.kind);
  }
  const auto error = co_await attempt(run_resume(cause));
  co_await report_incident(
      "gateway_replaced",
      fmt::format("its gateway was too old to enforce this release's rules{}{}",
                  error ? ", and it is left suspended: " : "", error ? error->what() : ""),
      cause.kind);
  if (error) throw Error(*error);
}

}  // namespace airlock::service
