#include "server/e2b/settings.h"

#include "base/random.h"
#include "server/e2b/handlers.h"

namespace airlock::server::e2b {
namespace {

constexpr const char* kUsualAccount = "user";

}  // namespace

void set_deadline(Lifetime& lifetime, int64_t seconds) {
  lifetime.ttl_ms = std::max<int64_t>(seconds, 1) * 1000;
  lifetime.deadline = now_ms() + (seconds * 1000);
}

// E2B's own templates all have the account "user". Others need not.
Task<std::string> default_account(service::Sandbox& sandbox) {
  if (sandbox.record().e2b && !sandbox.record().e2b->user.empty()) co_return sandbox.record().e2b->user;
  if (!sandbox.record().defaults.user.empty()) co_return sandbox.record().defaults.user;
  const auto error = co_await attempt(discard_result(sandbox.stat({"/", kUsualAccount})));
  if (error && error->code() != Code::user_not_found) throw Error(*error);
  co_return error ? "root" : kUsualAccount;
}

E2bSettings with_new_tokens(E2bSettings settings, const Actor& caller) {
  settings.access_token = random_text(40);
  settings.traffic_token = random_text(40);
  settings.told_keys = {caller.name};
  return settings;
}

bool are_tokens_revoked(const Adapter& adapter, const E2bSettings& settings) {
  return !std::ranges::all_of(settings.told_keys,
                              [&](const auto& key) { return adapter.service.keys().is_valid(key); });
}

Task<> hand_out_tokens(const Adapter& adapter, service::Sandbox& sandbox, const Actor& caller) {
  const auto is_told = [&](const E2bSettings& settings) {
    return std::ranges::count(settings.told_keys, caller.name) > 0;
  };
  const auto& now = sandbox.record().e2b;
  if (!now || (is_told(*now) && !are_tokens_revoked(adapter, *now))) co_return;
  co_await sandbox.change_client_settings([&](service::ClientSettings& settings) {
    if (are_tokens_revoked(adapter, *settings.e2b)) settings.e2b = with_new_tokens(*settings.e2b, caller);
    if (!is_told(*settings.e2b)) settings.e2b->told_keys.push_back(caller.name);
  });
}

E2bSettings adopted_settings(const SandboxRecord& record) {
  return {.template_id = record.template_name, .auto_resume = true};
}

std::string template_id_of(const SandboxRecord& record) {
  return record.e2b ? record.e2b->template_id : record.template_name;
}

// Only a pause at the deadline leaves a deadline behind.
bool needs_cold_boot(const SandboxRecord& record) {
  const bool timed_out = record.lifetime.deadline && *record.lifetime.deadline <= now_ms();
  return record.state == SandboxState::suspended && record.e2b &&
         (timed_out ? !record.e2b->auto_pause_keeps_memory : record.e2b->paused_without_memory);
}

int64_t valid_timeout(int64_t seconds) {
  if (seconds < 0 || std::chrono::seconds(seconds) > std::chrono::days(3650))
    fail(Code::invalid_request, "'timeout' must be from 0 seconds to ten years");
  return seconds;
}

std::optional<int64_t> valid_retention(std::optional<int64_t> seconds) {
  if (seconds && (*seconds < 3600 || *seconds > int64_t{100} * 365 * 24 * 3600))
    fail(Code::invalid_request, "'pausedRetentionSeconds' must be from an hour to 100 years, or null");
  return seconds;
}

int64_t default_timeout(const Exchange& exchange) {
  return exchange.request().target.starts_with("/v2/") ? kDefaultSeconds : 15;
}

LifetimeChange starting_lifetime() { return {.idle_timeout_ms = 0, .ttl_ms = kDefaultSeconds * 1000}; }

Task<> start_timeout(service::Sandbox& sandbox, int64_t seconds) {
  const std::string user = co_await default_account(sandbox);
  co_await sandbox.change_client_settings([&](service::ClientSettings& settings) {
    if (settings.e2b) settings.e2b->user = user;
    set_deadline(settings.lifetime, seconds);
  });
}

json::object connection_view(const Adapter& adapter, const SandboxRecord& record) {
  const E2bSettings& settings = record.e2b.value();
  return {{"templateID", settings.template_id},
          {"alias", record.template_name},
          {"sandboxID", record.id},
          {"clientID", "airlock"},
          {"envdVersion", kEnvdVersion},
          {"envdAccessToken", settings.access_token},
          {"trafficAccessToken", settings.traffic_token},
          {"domain", adapter.previews.domain()},
          {"cpuCount", record.cpus},
          {"memoryMB", record.memory_mib}};
}

}  // namespace airlock::server::e2b
