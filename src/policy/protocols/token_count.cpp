#include "policy/protocols/token_count.h"

#include <algorithm>

namespace airlock::policy {
namespace {

constexpr size_t kMostModels = 32;

}  // namespace

TokenCount excess_over(const TokenCount& count, const TokenCount& other) {
  return {count.input - std::min(count.input, other.input),
          count.output - std::min(count.output, other.output)};
}

void add_tokens(TokensByModel& counts, std::string_view model, const TokenCount& more) {
  if (more == TokenCount()) return;
  const std::string name(model.size() <= 128 && !model.empty() && is_word(model, "-_.:/@") ? model
                                                                                           : "unknown");
  TokenCount& count = counts[counts.contains(name) || counts.size() < kMostModels ? name : "other"];
  count.input = std::min(count.input + std::min(more.input, kMostTokens), kMostTokens);
  count.output = std::min(count.output + std::min(more.output, kMostTokens), kMostTokens);
}

uint64_t total_of(const TokensByModel& counts) {
  uint64_t total = 0;
  for (const auto& [model, count] : counts) total += count.total();
  return total;
}

}  // namespace airlock::policy
