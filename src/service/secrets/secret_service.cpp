#include "service/secrets/secret_service.h"

#include <algorithm>

#include "service/secrets/secret_source.h"

namespace airlock::service {
namespace {

constexpr Duration kFilePeriod = 2s;

// The earlier of what its source and the value itself say.
std::optional<int64_t> expiry_of(const SecretRecord& secret, const policy::StoredCredential& value,
                                 int64_t asked_at) {
  std::optional<int64_t> expiry;
  if (secret.source && !secret.source->file) expiry = asked_at + secret.source->ttl_ms;
  if (const auto* keys = std::get_if<policy::AwsKeys>(&value); keys != nullptr && keys->expiration)
    expiry = std::min(expiry.value_or(INT64_MAX), parse_time(*keys->expiration));
  return expiry;
}

// A command runs again with a quarter of its value's life left, which leaves time to try again.
Duration until_due(const SecretRecord& secret) {
  if (secret.source->file) return 0ms;
  const int64_t expiry = secret.expires_at.value();
  return Duration(expiry - (std::max<int64_t>(expiry - secret.updated_at, 0) / 4) - now_ms());
}

}  // namespace

Task<> SecretService::start() {
  for (auto& secret : co_await offload([&] { return secrets_.all(); })) {
    if (secret.source && secret.source->host == hosts_.own_id())
      renewals_.spawn(keep_fresh(std::move(secret)));
  }
  renewals_.spawn(tokens_.run([this](const SecretRecord& secret, std::string action) {
    return push_to_gateways({secret.project, "source"}, secret.name, std::move(action));
  }));
}

Task<> SecretService::stop() {
  tokens_.prepare_to_stop();
  return renewals_.stop();
}

Task<SecretRecord> SecretService::set(Actor actor, std::string name, SecretSpec spec) {
  if (spec.file || !spec.command.empty())
    actor.require_on_host("have a secret read from a file or a command");
  SecretRecord secret = co_await offload([&] { return secrets_.draft(actor.project, name, spec); });
  const int64_t asked_at = now_ms();
  policy::StoredCredential value;
  if (!secret.source) {
    value = policy::parse_credential(secret.kind, spec.value);
  } else if (const auto error =
                 co_await attempt(store_result(read_secret_source(*secret.source, secret.kind), value))) {
    fail(Code::invalid_request, "cannot read the secret {}: {}", name, error->what());
  }
  secret.expires_at = expiry_of(secret, value, asked_at);
  if (secret.expires_at && *secret.expires_at <= asked_at)
    fail(Code::invalid_request, "the keys of the secret {} expired at {}", name,
         format_time(*secret.expires_at));
  // The value was read as this kind, whatever another call stores meanwhile.
  spec.kind = secret.kind;
  co_await shield(store_new(actor, secret, spec, std::move(value)));
  co_return secret;
}

Task<> SecretService::store_new(const Actor& actor, SecretRecord& secret, const SecretSpec& spec,
                                policy::StoredCredential value) {
  // Held throughout, or two calls with one login could both spend its refresh token.
  auto only_call = co_await names_being_set_.lock(secret.project + " " + secret.name);
  if (const auto saved = co_await offload([&] { return secrets_.save_if_same_login(secret, value); })) {
    secret = *saved;
    co_return co_await push_to_gateways(actor, secret.name, "set");
  }
  const std::string given_login = secrets_.digest_of_login(value);
  // First, so that a credential which does not work replaces nothing.
  std::optional<policy::TokenReply> token;
  if (policy::is_minted(secret.kind)) token = co_await tokens_.mint(secret.project, value);
  if (token && token->access_token.empty())
    fail(Code::invalid_request, "cannot get a token for the secret {}, so it is not stored: {}", secret.name,
         token->problem);
  if (token && token->rotated) value = *token->rotated;

  auto lock = co_await change_mutex_.lock();
  const auto save = [&] {
    // Drafted again under the lock, since what it keeps may have changed.
    SecretRecord latest = secrets_.draft(secret.project, secret.name, spec);
    latest.expires_at = secret.expires_at;
    latest.given_login = given_login;
    if (latest.source) latest.source->host = hosts_.own_id();
    return secrets_.save(std::move(latest), value, token);
  };
  const auto error = co_await attempt(store_result(offload(save), secret));
  if (error)
    fail(error->code(), "{}{}", error->what(),
         token && token->rotated ? "; the refresh token is spent, so log in again for a new one" : "");
  if (token) tokens_.look_again();
  lock.reset();
  only_call.reset();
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
  std::string last_failure;
  for (bool wanted = true; wanted;) {
    // Not for too long at once, since the expiry is in the time of a clock that can be set.
    while (until_due(secret) > 0ms) co_await sleep_for(std::min<Duration>(until_due(secret), 1min));
    const auto error = co_await attempt(store_result(renew(secret), wanted));
    const std::string failure = error ? error->what() : "";
    if (error && failure != last_failure)
      report(fmt::format("cannot renew the secret {}: {}", secret.name, failure));
    last_failure = failure;
    const Duration life(secret.expires_at.value_or(0) - secret.updated_at);
    co_await sleep_for(secret.source->file ? kFilePeriod
                                           : std::clamp<Duration>(life / 20, life > 0ms ? 250ms : 10s, 1min));
  }
}

Task<bool> SecretService::renew(SecretRecord& secret) {
  const auto is_current = [&] {
    const auto stored = secrets_.find_if_present(secret.project, secret.name);
    return stored && stored->source && stored->source->id == secret.source->id;
  };
  if (!co_await offload(is_current)) co_return false;
  SecretRecord next = secret;
  const int64_t asked_at = now_ms();
  policy::StoredCredential value;
  const auto error = co_await attempt(store_result(read_secret_source(*secret.source, secret.kind), value));
  // A command's last value runs out by itself. A file's is good only for as long as the file has it.
  if (error && (!secret.source->file || secret.expires_at.value_or(INT64_MAX) <= asked_at))
    throw Error(*error);
  next.expires_at = error ? asked_at : expiry_of(secret, value, asked_at);
  if (next.expires_at == secret.expires_at &&
      policy::to_stored_text(secrets_.open(secret)) == policy::to_stored_text(value))
    co_return true;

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
