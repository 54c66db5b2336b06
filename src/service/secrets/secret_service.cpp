#include "service/secrets/secret_service.h"

#include <algorithm>

#include "service/secrets/secret_source.h"

namespace airlock::service {
namespace {

constexpr Duration kFilePeriod = 2s;

std::optional<int64_t> expiry_of(const SecretSource& source, int64_t asked_at) {
  return source.file ? std::nullopt : std::optional(asked_at + source.ttl_ms);
}

// A command runs again with a quarter of its value's life left, which leaves time to try again.
Duration until_due(const SecretRecord& secret) {
  return secret.source->file ? 0ms
                             : Duration(secret.expires_at.value() - secret.source->ttl_ms / 4 - now_ms());
}

}  // namespace

Task<> SecretService::start() {
  for (auto& secret : co_await offload([&] { return secrets_.all(); })) {
    if (secret.source && secret.source->host == hosts_.own_id())
      renewals_.spawn(keep_fresh(std::move(secret)));
  }
}

Task<SecretRecord> SecretService::set(Actor actor, std::string name, SecretSpec spec) {
  if (spec.file || !spec.command.empty())
    actor.require_on_host("have a secret read from a file or a command");
  SecretRecord secret = co_await offload([&] { return secrets_.draft(actor.project, name, spec); });
  std::string value = spec.value;
  if (secret.source) {
    secret.expires_at = expiry_of(*secret.source, now_ms());
    if (const auto error = co_await attempt(store_result(read_secret_source(*secret.source), value)))
      fail(Code::invalid_request, "cannot read the secret {}: {}", name, error->what());
  }
  co_await shield(store_new(actor, secret, spec, value));
  co_return secret;
}

Task<> SecretService::store_new(const Actor& actor, SecretRecord& secret, const SecretSpec& spec,
                                const std::string& value) {
  auto lock = co_await change_mutex_.lock();
  secret = co_await offload([&] {
    // Drafted again under the lock, since what it keeps may have changed.
    SecretRecord latest = secrets_.draft(secret.project, secret.name, spec);
    latest.expires_at = secret.expires_at;
    if (latest.source) latest.source->host = hosts_.own_id();
    return secrets_.save(std::move(latest), value);
  });
  lock.reset();
  if (secret.source) renewals_.spawn(keep_fresh(secret));
  co_await push_to_gateways(actor, secret.name, "set");
}

Task<> SecretService::remove(Actor actor, std::string name) { co_await shield(erase(actor, name)); }

Task<> SecretService::erase(const Actor& actor, const std::string& name) {
  auto lock = co_await change_mutex_.lock();
  const auto error = co_await attempt(offload([&] { secrets_.remove(actor.project, name); }));
  lock.reset();
  // Also if it has gone already: this may be the retry of a call that did not reach every gateway.
  co_await push_to_gateways(actor, name, error ? "" : "remove");
  if (error) throw Error(*error);
}

Task<std::optional<SecretRecord>> SecretService::find(std::string project, std::string name) {
  co_return co_await offload_query([&] { return secrets_.find_if_present(project, name); });
}

Task<Page<SecretRecord>> SecretService::list(std::string project, PageRequest page) {
  co_return co_await offload([&] { return secrets_.list(project, page); });
}

Task<> SecretService::keep_fresh(SecretRecord secret) {
  const Duration pause = secret.source->file
                             ? kFilePeriod
                             : std::clamp<Duration>(Duration(secret.source->ttl_ms / 20), 250ms, 1min);
  std::string last_failure;
  for (bool wanted = true; wanted;) {
    // Not for too long at once, since the expiry is in the time of a clock that can be set.
    while (until_due(secret) > 0ms) co_await sleep_for(std::min<Duration>(until_due(secret), 1min));
    const auto error = co_await attempt(store_result(renew(secret), wanted));
    const std::string failure = error ? error->what() : "";
    if (error && failure != last_failure)
      report(fmt::format("cannot renew the secret {}: {}", secret.name, failure));
    last_failure = failure;
    co_await sleep_for(pause);
  }
}

Task<bool> SecretService::renew(SecretRecord& secret) {
  const auto is_current = [&] {
    const auto stored = secrets_.find_if_present(secret.project, secret.name);
    return stored && stored->source && stored->source->id == secret.source->id;
  };
  if (!co_await offload(is_current)) co_return false;
  SecretRecord next = secret;
  next.expires_at = expiry_of(*secret.source, now_ms());
  std::string value;
  const auto error = co_await attempt(store_result(read_secret_source(*secret.source), value));
  // A command's last value runs out by itself. A file's is good only for as long as the file has it.
  if (error && (!secret.source->file || secret.expires_at)) throw Error(*error);
  if (error) next.expires_at = now_ms();
  if (next.expires_at == secret.expires_at && secrets_.has_value(secret, value)) co_return true;

  auto lock = co_await change_mutex_.lock();
  if (!co_await offload(
          [&] { return secrets_.save_renewed(next, error ? std::nullopt : std::optional(value)); }))
    co_return false;
  secret = next;
  lock.reset();
  co_await shield(push_to_gateways({secret.project, "source"}, secret.name, error ? "expire" : "renew"));
  if (error) throw Error(*error);
  co_return true;
}

// The record goes to the project's log, and to that of each sandbox which uses the secret.
Task<> SecretService::record_change(const Actor& actor, const std::string& name, const std::string& action) {
  if (action.empty()) co_return;
  AuditRecord record = actor.audit_record(AuditKind::secret, action, nullptr);
  record.secrets = {name};
  std::vector<std::string> logs{""};
  // Renewals can be frequent, and a suspended sandbox never meets the values that come and go meanwhile.
  const auto listed = co_await sandboxes_.list_all(actor.project, {.skip_suspended = action == "renew"});
  for (const auto& [sandbox, cursor] : listed.items) {
    if (sandbox->record().uses_secret(name)) logs.push_back(sandbox->record().id);
  }
  co_await audit_.append(actor.project, logs, record);
}

// With no action, nothing is recorded.
Task<> SecretService::push_to_gateways(Actor actor, std::string name, std::string action) {
  std::vector<SandboxHandle> holders;
  for (const auto& [id, sandbox] : sandboxes_.loaded()) {
    if (sandbox->record().project == actor.project && sandbox->record().uses_secret(name))
      holders.push_back(sandbox);
  }
  // The gateways come first, since a revocation must not wait for many suspended sandboxes to be read.
  co_await finally(finally(refresh_gateways(std::move(holders)), hosts_.wait_until_applied()),
                   record_change(actor, name, action));
}

}  // namespace airlock::service
