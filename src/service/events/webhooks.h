// Sends a project's events and waiting requests to its webhooks, at least once each, in the format of
// Standard Webhooks. Each webhook has a sender of its own, so a slow receiver holds up nothing else. In a
// cluster, every host queues messages, and the caretaker sends them.
#pragma once

#include <set>

#include "api/egress.h"
#include "api/webhooks.h"
#include "outbound/http_client.h"
#include "service/cluster/hosts.h"
#include "service/egress/policies.h"
#include "service/events/events.h"

namespace airlock::service {

class Webhooks {
 public:
  Webhooks(store::Catalog& catalog, const store::Vault& vault, const Policies& policies, Events& events,
           const Hosts& hosts, wire::Egress egress)
      : table_(catalog.webhooks()),
        vault_(vault),
        policies_(policies),
        events_(events),
        hosts_(hosts),
        client_(std::move(egress)) {}

  Task<api::NewWebhook> create(Actor actor, api::CreateWebhook spec);
  // Oldest first.
  Task<std::vector<api::Webhook>> list(std::string project);
  // Returns its URL, which is empty if it cannot be read. Throws webhook_not_found.
  Task<std::string> remove(std::string project, std::string id);

  // It is safe to repeat. The message also has the sandbox's name and labels.
  Task<> announce_waiting(SandboxRecord sandbox, api::Approval approval);
  // Gives up on messages that have waited for too long.
  Task<> prune();
  // It never returns.
  Task<> run();

 private:
  Task<> start_senders(TaskGroup& senders);
  Task<> send_those_due(std::string id);
  Task<> send_until_failure(const std::string& id);
  Task<> send(const store::QueuedMessage& queued);
  std::string url_of(const WebhookRecord& webhook) const;
  api::Webhook view_of(const WebhookRecord& webhook, uint64_t pending) const;
  outbound::HttpClient::Post post_to(const WebhookRecord& webhook) const;
  std::string body_of(const WebhookMessage& message) const;
  void look_again();

  store::WebhookTable table_;
  const store::Vault& vault_;
  const Policies& policies_;
  Events& events_;
  const Hosts& hosts_;
  outbound::HttpClient client_;
  std::set<std::string> sending_;  // The ids of the webhooks that have a sender.
  uint64_t changes_ = 0;
  Condition changed_;
};

}  // namespace airlock::service
