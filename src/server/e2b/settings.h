// What a sandbox needs before E2B's clients can use it: tokens, an account and a deadline.
#pragma once

#include "server/e2b/adapter.h"

namespace airlock::server::e2b {

inline constexpr int64_t kDefaultSeconds = 300;

// Each sandbox has its own, forks too: a signed URL names no sandbox. They are for this caller.
E2bSettings with_new_tokens(E2bSettings settings, const Actor& caller);
// A key that has been removed must not live on in the tokens that it was given.
bool are_tokens_revoked(const Adapter& adapter, const E2bSettings& settings);
// Call this before a reply has them. It replaces those that are void.
Task<> hand_out_tokens(const Adapter& adapter, service::Sandbox& sandbox, const Actor& caller);
// For one that was made in another way. Its ports stay private, and it wakes when it is used, as it did
// before.
E2bSettings adopted_settings(const SandboxRecord& record);
std::string template_id_of(const SandboxRecord& record);
bool needs_cold_boot(const SandboxRecord& record);

// Throws invalid_request.
int64_t valid_timeout(int64_t seconds);
std::optional<int64_t> valid_retention(std::optional<int64_t> seconds);
int64_t default_timeout(const Exchange& exchange);
void set_deadline(Lifetime& lifetime, int64_t seconds);
Task<std::string> default_account(service::Sandbox& sandbox);
// It only has to last until start_timeout(), since a timeout counts from when the sandbox can be used.
LifetimeChange starting_lifetime();
Task<> start_timeout(service::Sandbox& sandbox, int64_t seconds);

// Throws wrong_state if it is paused.
Task<Handle> find_running(Adapter& adapter, Exchange& exchange);
// The reply to a create, a fork or a connect.
json::object connection_view(const Adapter& adapter, const SandboxRecord& record);

}  // namespace airlock::server::e2b
