// Webhooks, and what they are sent.
#pragma once

#include "api/common.h"

namespace airlock::api {

// {"required": ["url"]}
struct CreateWebhook {
  std::string url;  // It is dialled under the same checks as a sandbox's traffic.
  // The types of events to send, or families such as `sandbox.*`. Beside an event's types there is
  // `approval.waiting`. With none, all are sent.
  Strings events;
};
BOOST_DESCRIBE_STRUCT(CreateWebhook, (), (url, events))

struct Webhook {
  std::string id;
  std::string url;
  Strings events;
  Time created_at;
  uint64_t pending = 0;                // How many messages wait to be delivered.
  std::optional<Time> delivered_at;    // When the receiver last took a message.
  std::optional<std::string> problem;  // Why the latest attempt failed. Null if it succeeded.
  uint64_t dropped = 0;                // How many messages were given up on.
};
BOOST_DESCRIBE_STRUCT(Webhook, (), (id, url, events, created_at, pending, delivered_at, problem, dropped))

struct NewWebhook : Webhook {
  // The key of the messages' signatures, which begins with `whsec_`. It is shown only here.
  std::string secret;
};
BOOST_DESCRIBE_STRUCT(NewWebhook, (Webhook), (secret))

}  // namespace airlock::api
