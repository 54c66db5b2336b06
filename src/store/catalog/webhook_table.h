// Webhooks, and the messages that wait to be delivered to each. Calls block.
//
// A message is queued in the transaction that stores its event, and leaves only once its receiver has taken
// it. So no crash comes between an event and its messages.
#pragma once

#include "model/page.h"
#include "model/webhook.h"
#include "store/catalog/database.h"
#include "store/vault.h"

namespace airlock::store {

struct QueuedMessage {
  WebhookRecord webhook;
  WebhookMessage message;
  int64_t attempts = 0;
};

class WebhookTable {
 public:
  static constexpr int64_t kMostForProject = 16;
  // A guest decides how often it asks, and must not fill the disk while a receiver is down.
  static constexpr int64_t kMostApprovalsOfSandbox = 100;
  static constexpr int64_t kMostApprovals = 2000;

  WebhookTable(Database& database, const std::optional<Vault>& vault) : database_(database), vault_(vault) {}

  // Throws invalid_request if the project has kMostForProject already.
  void create(const WebhookRecord& webhook);
  std::vector<WebhookRecord> all_of(const std::string& project);
  uint64_t count_messages(const std::string& id);
  // With its messages. Throws webhook_not_found.
  WebhookRecord remove(const std::string& project, const std::string& id);

  // For each webhook that wants the message, and does not have it yet.
  void enqueue(const std::string& project, const WebhookMessage& message,
               const std::optional<std::string>& asking_sandbox = {});
  // By webhook, when the first of its messages is due.
  std::map<std::string, int64_t> due_times();
  // The one that has been due for longest. So a message that its receiver keeps refusing holds up no other.
  std::optional<QueuedMessage> next_due(const std::string& id, int64_t now);
  void note_delivery(const QueuedMessage& queued);
  void note_failure(const QueuedMessage& queued, const std::string& problem, int64_t retry_at);
  // Gives up on the messages that were queued before then.
  void drop_older_than(int64_t time);

 private:
  // Runs `change` in a transaction, and stores the webhook. It does nothing if that has been removed.
  void edit(const WebhookRecord& webhook, const std::function<void(WebhookRecord&)>& change);

  Database& database_;
  const std::optional<Vault>& vault_;
};

}  // namespace airlock::store
