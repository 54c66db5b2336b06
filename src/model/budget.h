// Budgets of tokens for models' APIs. A sandbox and its forks share one, so its figures are a row of their
// own, which no rollback, suspend or move touches.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/protocols/token_count.h"

namespace airlock {

// How a sandbox's record names a budget.
struct BudgetShare {
  std::string id;
  uint64_t first_limit = 0;  // For the row that is made when the first record names it.
};
BOOST_DESCRIBE_STRUCT(BudgetShare, (), (id, first_limit))

struct TokenBudget {
  uint64_t limit = 0;
  uint64_t spent = 0;  // By all the sandboxes that share the budget.

  bool is_spent() const { return spent >= limit; }
};
BOOST_DESCRIBE_STRUCT(TokenBudget, (), (limit, spent))

struct TokenUsage {
  std::map<std::string, policy::TokenCount> by_model;  // What this sandbox has used.
  // Of the budgets that the sandbox is under, the one that has the least left. Null if it has none.
  std::optional<TokenBudget> budget;
};
BOOST_DESCRIBE_STRUCT(TokenUsage, (), (by_model, budget))

// Throws invalid_request.
void validate_token_budget(uint64_t limit);
// Puts the sandbox under one more budget, which is new. Throws invalid_request.
void add_budget(std::vector<BudgetShare>& budgets, uint64_t limit);

}  // namespace airlock
