// The part of Catalog that concerns the tokens of models: what each sandbox has used, and its budgets.
#include "base/clock.h"
#include "store/catalog/catalog.h"
#include "store/catalog/rows.h"

namespace airlock::store {
namespace {

// A row outlives its last sandbox for this long. A fork of that sandbox may still be on its way, and so may
// the charge for a call that its removal has cut off.
constexpr Duration kUnusedRowLifetime = 24h;
constexpr size_t kKeptMeters = 3;

struct StoredMeter {
  std::string id;
  policy::TokensByModel counted;
};
BOOST_DESCRIBE_STRUCT(StoredMeter, (), (id, counted))

struct StoredUsage {
  policy::TokensByModel by_model;
  std::vector<StoredMeter> meters;  // Those of its latest shims, oldest first.
};
BOOST_DESCRIBE_STRUCT(StoredUsage, (), (by_model, meters))

StoredUsage stored_token_usage(Database& database, const std::string& sandbox) {
  return first_record<StoredUsage>(
             database.query("SELECT record FROM token_usage WHERE sandbox = ?", {sandbox}))
      .value_or(StoredUsage());
}

}  // namespace

void Catalog::join_budgets(const SandboxRecord& sandbox) {
  for (const auto& [id, first_limit] : sandbox.budgets) {
    database_.query(
        "INSERT INTO budgets (id, project, token_limit) VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
        "unused_since = NULL",
        {id, sandbox.project, static_cast<int64_t>(first_limit)});
    database_.query("INSERT INTO budget_shares VALUES (?, ?) ON CONFLICT DO NOTHING", {id, sandbox.id});
  }
}

void Catalog::leave_budgets(const SandboxRecord& sandbox) {
  const int64_t now = now_ms();
  for (const BudgetShare& share : sandbox.budgets) {
    database_.query("DELETE FROM budget_shares WHERE budget = ? AND sandbox = ?", {share.id, sandbox.id});
    database_.query(
        "UPDATE budgets SET unused_since = ?1 WHERE id = ?2 AND NOT EXISTS (SELECT 1 FROM budget_shares "
        "WHERE budget = ?2)",
        {now, share.id});
  }
  const bool had_usage =
      !database_
           .query("UPDATE token_usage SET unused_since = ? WHERE sandbox = ? RETURNING sandbox",
                  {now, sandbox.id})
           .empty();
  if (!had_usage && sandbox.budgets.empty()) return;
  for (const std::string table : {"budgets", "token_usage"})
    database_.query("DELETE FROM " + table + " WHERE unused_since < ?", {now - kUnusedRowLifetime.count()});
}

void Catalog::store_meter(const SandboxRecord& sandbox, const std::string& meter,
                          const policy::TokensByModel& counted) {
  change(sandbox.project, {}, [&] {
    StoredUsage usage = stored_token_usage(database_, sandbox.id);
    auto stored = std::ranges::find(usage.meters, meter, &StoredMeter::id);
    if (stored == usage.meters.end()) {
      if (usage.meters.size() >= kKeptMeters) usage.meters.erase(usage.meters.begin());
      stored = usage.meters.insert(usage.meters.end(), {meter});
    }
    uint64_t added = 0;
    for (const auto& [model, count] : counted) {
      const policy::TokenCount more = policy::excess_over(count, stored->counted[model]);
      stored->counted[model] = {stored->counted[model].input + more.input,
                                stored->counted[model].output + more.output};
      policy::add_tokens(usage.by_model, model, more);
      added += more.total();
    }
    const auto unused_since = find_status({}, sandbox.id) ? std::nullopt : std::optional(now_ms());
    database_.query(
        "INSERT INTO token_usage VALUES (?, ?, ?) ON CONFLICT (sandbox) DO UPDATE SET record = "
        "excluded.record",
        {sandbox.id, encode(usage), nullable(unused_since)});
    // No later reading will bring these tokens into the usage record of a sandbox whose guest has ended.
    edit_usage(sandbox, [](StoredUsageRecord&) {});
    for (const BudgetShare& share : sandbox.budgets) {
      database_.query("UPDATE budgets SET spent = spent + ?1 WHERE id = ?2 AND spent <= ?3",
                      {static_cast<int64_t>(added), share.id, static_cast<int64_t>(policy::kMostTokens)});
    }
  });
}

TokenUsage Catalog::token_usage(const std::string& sandbox, const std::vector<BudgetShare>& budgets) {
  TokenUsage usage{stored_token_usage(database_, sandbox).by_model};
  const auto left_of = [](const TokenBudget& budget) {
    return static_cast<int64_t>(budget.limit - budget.spent);
  };
  for (const BudgetShare& share : budgets) {
    const auto rows = database_.query("SELECT token_limit, spent FROM budgets WHERE id = ?", {share.id});
    // A sandbox that is being made may have no row yet.
    const TokenBudget budget = rows.empty() ? TokenBudget{share.first_limit}
                                            : TokenBudget{static_cast<uint64_t>(integer_at(rows[0], 0)),
                                                          static_cast<uint64_t>(integer_at(rows[0], 1))};
    if (!usage.budget || left_of(budget) < left_of(*usage.budget)) usage.budget = budget;
  }
  return usage;
}

void Catalog::set_budget_limit(const std::string& budget, uint64_t limit) {
  database_.query("UPDATE budgets SET token_limit = ? WHERE id = ?", {static_cast<int64_t>(limit), budget});
}

void Catalog::copy_tokens_from(Catalog& other) {
  for (const auto& row : other.database_.query("SELECT token_limit, spent, id FROM budgets"))
    database_.query("UPDATE budgets SET token_limit = ?, spent = ? WHERE id = ?",
                    {integer_at(row, 0), integer_at(row, 1), row.at(2)});
  for (const auto& row :
       other.database_.query("SELECT sandbox, record FROM token_usage WHERE unused_since IS NULL"))
    database_.query("INSERT INTO token_usage (sandbox, record) VALUES (?, ?)", {row.at(0), row.at(1)});
}

}  // namespace airlock::store
