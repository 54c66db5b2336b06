// The part of Lifecycle that concerns a guest which is unwell: paused for want of space, damaged, or silent.
#include "service/sandboxes/lifecycle.h"

namespace airlock::service {

bool Lifecycle::is_paused_for_space() const {
  return guest_ && record_.state == SandboxState::running && guest_->is_paused_for_space();
}

SandboxState Lifecycle::visible_state() const {
  return is_paused_for_space() ? SandboxState::paused : record_.state;
}

Task<> Lifecycle::wait_for_space() {
  while (is_paused_for_space()) co_await wait_for_change(revision_);
}

Task<> Lifecycle::report_incident(std::string change, std::string reason, CauseKind kind) {
  const Actor host{record_.project, kHostName};
  const json::object detail{{"id", record_.id}, {"reason", reason}};
  // A watch that is cancelled meanwhile must leave both the event and the audit record.
  co_await shield(both(store_.announce(record_, {change, {kind, reason}}),
                       store_.audit().append(record_.project, {record_.id},
                                             host.audit_record(AuditKind::sandbox, change, detail))));
}

Task<> Lifecycle::watch_health() {
  for (;;) {
    const auto guest = guest_;
    TokenAccount tokens(store_, record_, [this](std::string reason) {
      return report_incident("budget_spent", std::move(reason));
    });
    co_await finally(discard_result(race(guest ? follow_health(guest, tokens) : wait_forever(),
                                         wait_until_replaced(guest))),
                     close_if_ended(guest, tokens));
  }
}

// A guest outlives a daemon that stops, and its calls go on.
Task<> Lifecycle::close_if_ended(std::shared_ptr<node::Guest> guest, TokenAccount& tokens) {
  if (guest != guest_) co_await tokens.close();
}

Task<> Lifecycle::follow_health(std::shared_ptr<node::Guest> guest, TokenAccount& tokens) {
  for (wire::WatchHealth request;;) {
    wire::Health health;
    if (const auto error = co_await attempt(store_result(guest->shim().watch(request), health))) {
      // Its shim is older than the call, or else is ending, which watch() notices and reports.
      co_await (error->code() == Code::invalid_request ? wait_forever() : sleep_for(1s));
      continue;
    }
    for (auto count = std::max(health.gateway_restarts_reported, request.gateway_restarts_reported);
         count < health.gateway_restarts; ++count)
      co_await report_incident("gateway_restarted",
                               "its gateway died, and the connections through it were cut");
    request = {health.revision, health.gateway_restarts};
    if (!co_await try_to(fmt::format("store the tokens of {}", record_.id),
                         tokens.take(*guest, health.tokens))) {
      request.known = 0;
      co_await sleep_for(1s);
    }
    co_await apply_health(guest, health);
  }
}

Task<> Lifecycle::apply_health(std::shared_ptr<node::Guest> guest, wire::Health health) {
  if (health.paused_for_space != guest->is_paused_for_space()) {
    guest->set_paused_for_space(health.paused_for_space);
    note_change();
    co_await (health.paused_for_space ? report_incident("paused", "the host's disk is nearly full")
                                      : report_incident("resumed", "it may write to the host's disk again"));
  }
  if (health.has_guessed_at_token && !record_.has_guessed_at_token) {
    const auto lock = co_await change_mutex_.lock();
    co_await shield(mark_as_having_guessed());
  }
  if (!health.damage || record_.damage) co_return;
  const auto lock = co_await change_mutex_.lock();
  if (guest == guest_) co_await shield(mark_damaged(health.damage));
}

Task<> Lifecycle::mark_damaged(std::optional<std::string> damage) {
  if (!damage || record_.damage) co_return;
  // In memory first, since the catalog may be on the disk that has failed. The shim keeps it too.
  record_.damage = damage;
  co_await report_incident("damaged", *damage);
  co_await try_to(fmt::format("store that {} is damaged", record_.id), commit(record_));
}

Task<> Lifecycle::mark_as_having_guessed() {
  if (removed_ || std::exchange(record_.has_guessed_at_token, true)) co_return;
  co_await try_to(fmt::format("store that {} has guessed at a token", record_.id), commit(record_));
  co_await report_incident("guessed_at_token",
                           "the sandbox has guessed the start or end of a cookie or token that the gateway "
                           "hides from it, so it gets no new ones");
}

Task<> Lifecycle::copy_findings_to(SandboxRecord& copy) {
  const wire::Health health = co_await guest_->read_health();
  co_await mark_damaged(health.damage);
  if (health.has_guessed_at_token) co_await mark_as_having_guessed();
  copy.damage = record_.damage;
  copy.has_guessed_at_token = record_.has_guessed_at_token;
}

Task<> Lifecycle::check_responsive(Duration timeout) {
  const auto guest = guest_;
  if (!guest) co_return;
  if (is_paused_for_space()) fail(Code::wrong_state, "it is paused, since the host's disk is nearly full");
  const auto error = co_await attempt(with_timeout(timeout, "it to answer", probe()));
  // One that has been suspended or rolled back meanwhile is not the one that failed.
  if (error && guest == guest_) throw Error(*error);
}

Task<> Lifecycle::probe() {
  const auto guest = guest_;
  co_await guest->read_health();
  // An agent that answers shows that its VMM runs too.
  if (record_.state == SandboxState::running &&
      co_await race(discard_result(guest->agent().call(wire::GetActivity{})), wait_until_not_running()))
    co_return;
  const auto lock = co_await change_mutex_.lock();
  if (guest == guest_ && record_.state == SandboxState::paused) co_await guest->machine().pause();
}

Task<> Lifecycle::wait_until_not_running() {
  while (record_.state == SandboxState::running) co_await wait_for_change(revision_);
}

Task<> Lifecycle::lock_and_stop_cpu(AsyncMutex::Guard& lock) {
  lock = co_await change_mutex_.lock();
  if (guest_ && !guest_->is_paused()) co_await guest_->pause_unfrozen();
}

Task<> Lifecycle::while_stopped(Duration timeout, Task<> work) {
  AsyncMutex::Guard lock;
  // watch() then wakes it again.
  const ScopeExit alert([this] { note_change(); });
  co_await with_timeout(timeout, "its CPU to stop", lock_and_stop_cpu(lock));
  co_await std::move(work);
}

}  // namespace airlock::service
