#include "model/webhook.h"

#include <algorithm>

namespace airlock {
namespace {

constexpr size_t kMostFilters = 64;
constexpr auto kEventTypes = std::to_array<std::string_view>({kApprovalWaiting,
                                                              "sandbox.created",
                                                              "sandbox.paused",
                                                              "sandbox.suspended",
                                                              "sandbox.resumed",
                                                              "sandbox.booted",
                                                              "sandbox.rolled_back",
                                                              "sandbox.died",
                                                              "sandbox.damaged",
                                                              "sandbox.gateway_restarted",
                                                              "sandbox.gateway_replaced",
                                                              "sandbox.cut_off",
                                                              "sandbox.guessed_at_token",
                                                              "sandbox.abandoned",
                                                              "sandbox.checkpoint_failed",
                                                              "sandbox.budget_spent",
                                                              "sandbox.removed",
                                                              "secret.renewal_failed",
                                                              "snapshot.created",
                                                              "snapshot.removed",
                                                              "template.saved",
                                                              "template.removed",
                                                              "volume.created",
                                                              "volume.saved",
                                                              "volume.damaged",
                                                              "volume.removed"});

bool filter_matches(std::string_view filter, std::string_view type) {
  return filter.ends_with(".*") ? type.starts_with(filter.substr(0, filter.size() - 1)) : type == filter;
}

}  // namespace

bool WebhookRecord::wants(std::string_view type) const {
  return events.empty() ||
         std::ranges::any_of(events, [&](const std::string& filter) { return filter_matches(filter, type); });
}

void validate_event_filters(const std::vector<std::string>& filters) {
  if (filters.size() > kMostFilters)
    fail(Code::invalid_request, "a webhook can name at most {} types of events", kMostFilters);
  for (const std::string& filter : filters) {
    if (std::ranges::none_of(kEventTypes, std::bind_front(filter_matches, filter)))
      fail(Code::invalid_request, "no event has the type {}: give a family such as sandbox.*, or one of {}",
           quote(filter), join(std::vector<std::string>(kEventTypes.begin(), kEventTypes.end()), ", "));
  }
}

}  // namespace airlock
