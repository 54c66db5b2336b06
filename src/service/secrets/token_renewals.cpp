#include "service/secrets/token_renewals.h"

#include "base/clock.h"

namespace airlock::service {
namespace {

constexpr Duration kMintTimeout = 30s;
// Another host's claim is taken over after the first if that host is gone. If not, it may have the new tokens
// and be waiting to store them, so it is given the second.
constexpr Duration kClaimOfLostHost = kMintTimeout + 5s;
constexpr Duration kClaimOfLiveHost = 3min;
constexpr Duration kLongestRetryDelay = 5min;
constexpr size_t kMostRenewalsAtOnce = 32;

bool is_same_value(const SecretRecord& one, const SecretRecord& other) {
  return one.value.ciphertext == other.value.ciphertext;
}

Task<outbound::HttpClient::Reply> ask_endpoint(outbound::HttpClient& client,
                                               const policy::TokenRequest& request,
                                               std::vector<policy::Ceiling> ceilings) {
  const policy::Request target = outbound::HttpClient::parse_url(request.url);
  if (!target.tls) fail(Code::invalid_request, "{} is not an https:// URL", quote(request.url));
  co_return co_await client.send({target, request.headers, request.body, std::move(ceilings)});
}

}  // namespace

Task<policy::TokenReply> TokenRenewals::mint(std::string project, policy::StoredCredential credential) {
  const int64_t asked_at = now_ms();
  const policy::TokenRequest request =
      co_await offload([&] { return policy::make_token_request(credential, asked_at); });
  outbound::HttpClient::Reply reply;
  const auto error = co_await attempt(store_result(
      with_timeout(kMintTimeout, "its answer", ask_endpoint(client_, request, policies_.ceilings(project))),
      reply));
  if (error)
    co_return policy::TokenReply{.problem = "its token endpoint cannot be used: " + printable(error->what())};
  co_return policy::read_token_reply(credential, reply.status, reply.body, asked_at);
}

void TokenRenewals::look_again() {
  ++changes_;
  changed_.notify_all();
}

Task<> TokenRenewals::run(Deliver deliver) {
  TaskGroup renewals(co_await this_executor);
  co_await renewals.run_with(
      keep_running("renew tokens", [&] { return start_those_due(renewals, deliver); }));
}

Task<> TokenRenewals::start_those_due(TaskGroup& renewals, const Deliver& deliver) {
  for (;;) {
    const uint64_t changes = changes_;
    // Another host may store a secret, or die with one that is due.
    Duration wait = hosts_.is_cluster() ? 2s : 1min;
    for (auto& secret :
         co_await offload_query([&] { return catalog_.secrets_due_first(8 * kMostRenewalsAtOnce); })) {
      const TokenRenewal& renewal = secret.renewal.value();
      const Duration until_due(renewal.due_at.value() - now_ms());
      if (until_due > 0ms) {
        // A machine that has slept wakes with its tokens expired, and its timers where they were.
        wait = std::min<Duration>({wait, until_due, 5s});
      } else if (may_claim(secret) && under_way_.size() < kMostRenewalsAtOnce &&
                 under_way_.emplace(secret.project, secret.name).second) {
        renewals.spawn(renew(std::move(secret), deliver));
      }
    }
    if (changes == changes_) co_await changed_.unless_notified(sleep_for(wait));
  }
}

// A claim of this host's that is not under way was left by an earlier daemon.
bool TokenRenewals::may_claim(const SecretRecord& secret) const {
  const TokenRenewal& renewal = secret.renewal.value();
  if (!renewal.claimed_by || *renewal.claimed_by == hosts_.own_id().value_or("")) return true;
  // That host may have spent the refresh token, and may yet come back to store the next.
  if (secret.kind == policy::SecretKind::oauth && secret.expires_at > now_ms() + kMintTimeout.count())
    return false;
  return Duration(now_ms() - renewal.claimed_at) >
         (hosts_.is_live(*renewal.claimed_by) ? kClaimOfLiveHost : kClaimOfLostHost);
}

Task<> TokenRenewals::renew(SecretRecord secret, const Deliver& deliver) {
  std::optional<SecretRecord> stored;
  {
    const ScopeExit leave([&] {
      under_way_.erase({secret.project, secret.name});
      look_again();
    });
    if (!co_await try_to("renew the secret " + secret.name, shield(mint_and_store(secret, stored))))
      co_await sleep_for(5s);
  }
  if (!stored) co_return;
  const TokenRenewal& renewal = stored->renewal.value();
  const bool is_new_problem = !renewal.problem.empty() && (renewal.failures == 1 || !renewal.due_at);
  if (is_new_problem) {
    report(fmt::format("cannot renew the secret {}: {}", secret.name, renewal.problem));
    co_await try_to("announce that", events_.add({secret.project,
                                                  "secret.renewal_failed",
                                                  secret.name,
                                                  secret.name,
                                                  secret.labels,
                                                  {CauseKind::incident, renewal.problem}}));
  }
  co_await try_to("give gateways the token of " + secret.name,
                  deliver(*stored, renewal.problem.empty() ? "renew"
                                   : is_new_problem        ? "fail"
                                                           : ""));
}

Task<> TokenRenewals::mint_and_store(SecretRecord secret, std::optional<SecretRecord>& stored) {
  using Audience = store::Catalog::Audience;
  const auto edit = [&](Audience audience, std::function<bool(SecretRecord&)> change) {
    return offload_query([&, audience, change = std::move(change)] {
      return catalog_.edit_secret(secret.project, secret.name, audience, change);
    });
  };
  const auto claim = [&, host = hosts_.own_id().value_or("")](SecretRecord& latest) {
    // Another host has claimed or renewed it since it was read, if anything of its renewal has changed.
    if (!is_same_value(latest, secret) || encode(latest.renewal) != encode(secret.renewal)) return false;
    latest.renewal.value().claimed_by = host;
    latest.renewal.value().claimed_at = now_ms();
    return true;
  };
  const policy::StoredCredential credential = secrets_.open(secret);
  if (!co_await edit(Audience::daemons, claim)) co_return;

  const policy::TokenReply reply = co_await mint(secret.project, credential);
  const auto finish = [&](SecretRecord& latest) {
    // Its user may have set it anew meanwhile.
    if (!is_same_value(latest, secret)) return false;
    apply(latest, reply);
    return true;
  };
  // This may be the only copy of the new refresh token.
  while (const auto error = co_await attempt(store_result(edit(Audience::gateways, finish), stored))) {
    if (is_stopping_) throw Error(*error);
    co_await sleep_for(500ms);
  }
}

void TokenRenewals::apply(SecretRecord& secret, const policy::TokenReply& reply) const {
  if (reply.rotated) secrets_.seal_value(secret, *reply.rotated);
  if (!reply.access_token.empty()) {
    secrets_.seal_token(secret, reply);
    // An endpoint may take longer to answer than its token lasts.
    secret.renewal.value().due_at = std::max(secret.renewal.value().due_at.value(), now_ms() + 1000);
    return;
  }
  TokenRenewal& renewal = secret.renewal.value();
  renewal.claimed_by.reset();
  renewal.problem = reply.problem;
  renewal.due_at =
      now_ms() + std::min<Duration>(1s * (1 << std::min(++renewal.failures, 10)), kLongestRetryDelay).count();
  const policy::StoredCredential credential = secrets_.open(secret);
  const auto* client = std::get_if<policy::OAuthClient>(&credential);
  if (!reply.is_rejected || client == nullptr || client->refresh_token.empty()) return;
  renewal.due_at.reset();
  renewal.problem +=
      fmt::format("; log in again, and store the new login with airlock secret set {}", secret.name);
}

}  // namespace airlock::service
