#include "service/sandboxes/token_account.h"

namespace airlock::service {

Task<> TokenAccount::store(policy::TokensByModel counted) {
  if (counted == stored_) co_return;
  co_await store_.query(
      &store::Catalog::store_meter,
      SandboxRecord{.project = sandbox_.project, .id = sandbox_.id, .budgets = sandbox_.budgets},
      latest_.meter, counted);
  stored_ = std::move(counted);
}

Task<> TokenAccount::take(node::Guest& guest, wire::MeterReading reading) {
  latest_ = std::move(reading);
  co_await store(latest_.charged);
  if (latest_.latest_wait == confirmed_wait_) co_return;
  auto budget = (co_await store_.query(&store::Catalog::token_usage, sandbox_.id, sandbox_.budgets)).budget;
  // Or a guest could read a reply's text, keep it from ending, and begin the next call.
  for (const auto& [model, count] : latest_.pending) {
    if (budget) budget->spent += count.output;
  }
  wire::ConfirmReading confirmation{latest_.latest_wait};
  if (budget && budget->is_spent()) {
    const std::string figures =
        fmt::format("the token budget is spent: {} of {} tokens are used", budget->spent, budget->limit);
    confirmation.refusal = figures + "; airlock update --token-budget raises it";
    if (latest_.latest_check > confirmed_wait_ && announced_limit_ != budget->limit) {
      co_await announce_(figures);
      announced_limit_ = budget->limit;
    }
  }
  co_await guest.shim().call(confirmation);
  confirmed_wait_ = confirmation.latest_wait;
}

Task<> TokenAccount::close() {
  policy::TokensByModel counted = latest_.charged;
  for (const auto& [model, count] : latest_.pending) policy::add_tokens(counted, model, count);
  co_await try_to(fmt::format("store the last tokens of {}", sandbox_.id), store(std::move(counted)));
}

}  // namespace airlock::service
