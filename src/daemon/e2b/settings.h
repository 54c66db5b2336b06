// What a sandbox needs before E2B's clients can use it: tokens, an account and a deadline.
#pragma once

#include "daemon/e2b/adapter.h"

namespace airlock::daemon::e2b {

inline constexpr int64_t kDefaultSeconds = 300;

// Each sandbox has its own, forks too: a signed URL names no sandbox. They are for this caller.
store::E2bSettings with_new_tokens(store::E2bSettings settings, const sandbox::Actor& caller);
// A key that has been removed must not live on in the tokens that it was given.
bool are_tokens_revoked(const Adapter& adapter, const store::E2bSettings& settings);
// Call this before a reply has them. It replaces those that are void.
Task<> hand_out_tokens(const Adapter& adapter, sandbox::Sandbox& sandbox, const sandbox::Actor& caller);
// For one that was made in another way. Its ports stay private, and it wakes when it is used, as it did
// before.
store::E2bSettings adopted_settings(const store::SandboxRecord& record);
std::string template_id_of(const store::SandboxRecord& record);
bool needs_cold_boot(const store::SandboxRecord& record);

// Throws invalid_request.
int64_t valid_timeout(int64_t seconds);
std::optional<int64_t> valid_retention(std::optional<int64_t> seconds);
int64_t default_timeout(const Exchange& exchange);
void set_deadline(store::SandboxRecord& record, int64_t seconds);
Task<std::string> default_account(sandbox::Sandbox& sandbox);
// It only has to last until begin_life(), since a timeout counts from when the sandbox can be used.
sandbox::LifetimeChange starting_lifetime();
Task<> begin_life(sandbox::Sandbox& sandbox, int64_t seconds);

// Throws wrong_state if it is paused.
Task<Handle> find_running(Adapter& adapter, Exchange& exchange);
// The reply to a create, a fork or a connect.
json::object connection_view(const Adapter& adapter, const store::SandboxRecord& record);

}  // namespace airlock::daemon::e2b
