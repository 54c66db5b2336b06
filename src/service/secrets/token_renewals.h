// Mints the tokens of OAuth clients, GitHub Apps and Google service accounts, and renews them in time.
//
// A provider may replace the refresh token at each use, and revoke the login if an old one comes again. So a
// daemon claims a renewal in the catalog before it asks, and stores both new tokens in one write before any
// gateway gets the access token. Only a daemon that dies between the reply and that write loses the login.
#pragma once

#include <set>

#include "outbound/http_client.h"
#include "service/cluster/hosts.h"
#include "service/egress/policies.h"
#include "service/events/events.h"

namespace airlock::service {

class TokenRenewals {
 public:
  // Carries a stored change to the gateways, and records it under that action.
  using Deliver = std::function<Task<>(const SecretRecord& secret, std::string action)>;

  TokenRenewals(store::Catalog& catalog, const Secrets& secrets, const Policies& policies, Events& events,
                const Hosts& hosts, wire::Egress egress)
      : catalog_(catalog),
        secrets_(secrets),
        policies_(policies),
        events_(events),
        hosts_(hosts),
        client_(std::move(egress)) {}

  // It stores nothing. A failure is in the result, and is not thrown.
  Task<policy::TokenReply> mint(std::string project, policy::StoredCredential credential);
  // It never returns. If it is cancelled, the renewals under way are finished first.
  Task<> run(Deliver deliver);
  // Call it when a secret has been stored that is due sooner than others.
  void look_again();
  // From here on, a renewal does not wait for a catalog that is down.
  void prepare_to_stop() { is_stopping_ = true; }

 private:
  using SecretKey = std::pair<std::string, std::string>;  // Its project and its name.

  Task<> start_those_due(TaskGroup& renewals, const Deliver& deliver);
  bool may_claim(const SecretRecord& secret) const;
  Task<> renew(SecretRecord secret, const Deliver& deliver);
  Task<> mint_and_store(SecretRecord secret, std::optional<SecretRecord>& stored);
  void apply(SecretRecord& secret, const policy::TokenReply& reply) const;

  store::Catalog& catalog_;
  const Secrets& secrets_;
  const Policies& policies_;
  Events& events_;
  const Hosts& hosts_;
  outbound::HttpClient client_;
  std::set<SecretKey> under_way_;
  uint64_t changes_ = 0;
  Condition changed_;
  bool is_stopping_ = false;
};

}  // namespace airlock::service
