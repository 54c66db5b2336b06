#include "store/catalog/webhook_table.h"

#include "base/clock.h"
#include "store/catalog/rows.h"

namespace airlock::store {

void WebhookTable::create(const WebhookRecord& webhook) {
  database_.transaction(project_subject(webhook.project), [&] {
    if (std::ssize(all_of(webhook.project)) >= kMostForProject)
      fail(Code::invalid_request, "a project can have at most {} webhooks: remove one first",
           kMostForProject);
    database_.query("INSERT INTO webhooks (project, id, record) VALUES (?, ?, ?)",
                    {webhook.project, webhook.id, new_row(vault_, webhook)});
  });
}

std::vector<WebhookRecord> WebhookTable::all_of(const std::string& project) {
  return records_in<WebhookRecord>(
      database_.query("SELECT record FROM webhooks WHERE project = ? ORDER BY seq", {project}), vault_);
}

uint64_t WebhookTable::count_messages(const std::string& id) {
  return integer_at(database_.query("SELECT count(*) FROM webhook_messages WHERE webhook = ?", {id}).at(0),
                    0);
}

WebhookRecord WebhookTable::remove(const std::string& project, const std::string& id) {
  std::optional<WebhookRecord> removed;
  database_.transaction(project_subject(project), [&] {
    removed = first_record<WebhookRecord>(
        database_.query("DELETE FROM webhooks WHERE project = ? AND id = ? RETURNING record", {project, id}),
        vault_);
    if (removed) database_.query("DELETE FROM webhook_messages WHERE webhook = ?", {id});
  });
  if (!removed)
    fail(Code::webhook_not_found, "there is no webhook {}: airlock webhook ls shows those that exist",
         quote(id));
  return *removed;
}

void WebhookTable::edit(const WebhookRecord& webhook, const std::function<void(WebhookRecord&)>& change) {
  database_.transaction(project_subject(webhook.project), [&] {
    const auto old = database_.query("SELECT record FROM webhooks WHERE id = ?", {webhook.id});
    auto latest = first_record<WebhookRecord>(old, vault_);
    if (!latest) return;
    change(*latest);
    database_.query("UPDATE webhooks SET record = ? WHERE id = ?",
                    {changed_row(vault_, old[0].at(0), *latest), webhook.id});
  });
}

void WebhookTable::enqueue(const std::string& project, const WebhookMessage& message,
                           const std::optional<std::string>& asking_sandbox) {
  const auto insert = [&](const WebhookRecord& webhook) {
    database_.query(
        "INSERT INTO webhook_messages (webhook, id, asking_sandbox, due_at, queued_at, record) VALUES (?1, "
        "?2, ?3, ?4, ?4, ?5) ON CONFLICT DO NOTHING",
        {webhook.id, message.id, nullable(asking_sandbox), now_ms(), new_row(vault_, message)});
  };
  for (const WebhookRecord& webhook : all_of(project)) {
    if (!webhook.wants(message.type)) continue;
    if (!asking_sandbox) {
      insert(webhook);
      continue;
    }
    edit(webhook, [&](WebhookRecord& latest) {
      insert(latest);
      latest.dropped += keep_newest(database_, "webhook_messages", "webhook = ?1 AND asking_sandbox = ?2",
                                    {webhook.id, *asking_sandbox}, kMostApprovalsOfSandbox);
      latest.dropped +=
          keep_newest(database_, "webhook_messages", "webhook = ?1 AND asking_sandbox IS NOT NULL",
                      {webhook.id}, kMostApprovals);
    });
  }
}

std::map<std::string, int64_t> WebhookTable::due_times() {
  std::map<std::string, int64_t> times;
  for (const auto& row : database_.query(
           "SELECT id, (SELECT min(due_at) FROM webhook_messages WHERE webhook = webhooks.id) FROM "
           "webhooks")) {
    if (!row.at(1).empty()) times[row.at(0)] = integer_at(row, 1);
  }
  return times;
}

std::optional<QueuedMessage> WebhookTable::next_due(const std::string& id, int64_t now) {
  const auto rows = database_.query(
      "SELECT webhooks.record, messages.record, attempts FROM webhook_messages AS messages JOIN webhooks ON "
      "webhooks.id = webhook WHERE webhook = ? AND due_at <= ? ORDER BY due_at, messages.seq LIMIT 1",
      {id, now});
  if (rows.empty()) return std::nullopt;
  return QueuedMessage{first_record<WebhookRecord>(rows, vault_).value(),
                       decode<WebhookMessage>(open_row<WebhookMessage>(vault_, rows[0].at(1))),
                       integer_at(rows[0], 2)};
}

void WebhookTable::note_delivery(const QueuedMessage& queued) {
  edit(queued.webhook, [&](WebhookRecord& webhook) {
    database_.query("DELETE FROM webhook_messages WHERE webhook = ? AND id = ?",
                    {webhook.id, queued.message.id});
    webhook.delivered_at = now_ms();
    webhook.problem.reset();
  });
}

void WebhookTable::note_failure(const QueuedMessage& queued, const std::string& problem, int64_t retry_at) {
  edit(queued.webhook, [&](WebhookRecord& webhook) {
    database_.query(
        "UPDATE webhook_messages SET attempts = attempts + 1, due_at = ? WHERE webhook = ? AND id = ?",
        {retry_at, webhook.id, queued.message.id});
    webhook.problem = problem;
  });
}

void WebhookTable::drop_older_than(int64_t time) {
  for (const auto& failing :
       records_in<WebhookRecord>(database_.query("SELECT record FROM webhooks WHERE id IN (SELECT webhook "
                                                 "FROM webhook_messages WHERE queued_at < ?)",
                                                 {time}),
                                 vault_)) {
    edit(failing, [&](WebhookRecord& webhook) {
      webhook.dropped +=
          database_
              .query("DELETE FROM webhook_messages WHERE webhook = ? AND queued_at < ? RETURNING seq",
                     {webhook.id, time})
              .size();
    });
  }
}

}  // namespace airlock::store
