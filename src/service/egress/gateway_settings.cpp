#include "service/egress/gateway_settings.h"

namespace airlock::service {

wire::Configure GatewaySettings::for_sandbox(const SandboxRecord& record) const {
  const Identity identity = authority_.issue_intermediate(record.id);
  auto credentials = secrets_.credentials(record.project, record.bindings);
  const policy::Rulebook rulebook = policies_.rulebook(record, credentials);
  // Header rules are added after the rulebook is made, since unlike secrets they do not allow their hosts.
  std::ranges::move(header_rules_.credentials(record.project, record.header_rules),
                    std::back_inserter(credentials));
  return {.rulebook = rulebook,
          .credentials = credentials,
          .ca_certificate = identity.certificate.pem(),
          .ca_key = identity.key.pem(),
          .serial = SteadyClock::now().time_since_epoch().count(),
          .required_features = wire::Features::of_this_program().names,
          .audit_limit_bytes =
              audit_.shipped_bytes(record.project, record.id) < audit_limit_bytes_ ? audit_limit_bytes_ : 0,
          .has_guessed_at_token = record.has_guessed_at_token,
          .has_token_budget = !record.budgets.empty()};
}

}  // namespace airlock::service
