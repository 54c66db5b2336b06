// A URL that is told of a project's events, and a message that waits to be delivered to one.
#pragma once

#include "model/event.h"
#include "model/secret.h"

namespace airlock {

// This type is only sent to webhooks. A guest can cause any number of them, so they are not kept as events.
inline constexpr std::string_view kApprovalWaiting = "approval.waiting";

struct WebhookRecord {
  std::string project;
  std::string id;
  Sealed url;                       // It may hold a token.
  std::vector<std::string> events;  // Types, or families such as "sandbox.*". With none, it takes all.
  Sealed signing_key;
  int64_t created_at = 0;
  std::optional<int64_t> delivered_at;
  std::optional<std::string> problem;  // Why the latest attempt failed.
  uint64_t dropped = 0;

  bool wants(std::string_view type) const;
};
BOOST_DESCRIBE_STRUCT(WebhookRecord, (),
                      (project, id, url, events, signing_key, created_at, delivered_at, problem, dropped))

// It has either an event or an approval.
struct WebhookMessage {
  std::string id;  // The same for every attempt, and for every webhook.
  std::string type;
  int64_t at = 0;
  std::optional<EventRecord> event;
  std::optional<Sealed> approval;  // It shows a request's body, which may be private.
};
BOOST_DESCRIBE_STRUCT(WebhookMessage, (), (id, type, at, event, approval))

// Throws invalid_request, naming the filter that matches no type.
void validate_event_filters(const std::vector<std::string>& filters);

}  // namespace airlock
