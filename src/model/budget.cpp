#include "model/budget.h"

#include "base/random.h"

namespace airlock {
namespace {

constexpr size_t kMostBudgets = 8;

}  // namespace

void validate_token_budget(uint64_t limit) {
  if (limit > policy::kMostTokens)
    fail(Code::invalid_request, "a token budget can be at most {}", policy::kMostTokens);
}

void add_budget(std::vector<BudgetShare>& budgets, uint64_t limit) {
  validate_token_budget(limit);
  if (budgets.size() >= kMostBudgets)
    fail(Code::invalid_request,
         "a fork is under the budgets of its ancestors too, and a sandbox can be under at most {}",
         kMostBudgets);
  budgets.push_back({random_id("budget-"), limit});
}

}  // namespace airlock
