// How many tokens of a model were used. The REST API shows these as they are, with their comments.
#pragma once

#include <map>
#include <string>

#include "base/json.h"

namespace airlock::policy {

struct TokenCount {
  uint64_t input = 0;   // With the tokens that were read from a cache, or written to one.
  uint64_t output = 0;  // With the tokens of reasoning.

  uint64_t total() const { return input + output; }
  bool operator==(const TokenCount&) const = default;
};
BOOST_DESCRIBE_STRUCT(TokenCount, (), (input, output))

using TokensByModel = std::map<std::string, TokenCount>;

// Counts stop growing here, so that no sum of them overflows.
inline constexpr uint64_t kMostTokens = 1'000'000'000'000'000;

// How much each part of `count` is above that of `other`.
TokenCount excess_over(const TokenCount& count, const TokenCount& other);
// The name and the count may be hostile. Past 32 models, the rest are counted as "other".
void add_tokens(TokensByModel& counts, std::string_view model, const TokenCount& more);
uint64_t total_of(const TokensByModel& counts);

}  // namespace airlock::policy
