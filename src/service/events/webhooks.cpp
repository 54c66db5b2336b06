#include "service/events/webhooks.h"

#include "api/records.h"
#include "base/digest.h"
#include "base/random.h"

namespace airlock::service {
namespace {

constexpr size_t kLongestUrl = 2048;
constexpr size_t kSigningKeyBytes = 32;
constexpr Duration kReceiverTimeout = 15s;
constexpr Duration kLongestMessageDelay = 5min;
// However many messages wait, a receiver that fails gets no more than one attempt in this time.
constexpr Duration kPauseAfterFailure = 1s;
constexpr Duration kMessageLifetime = std::chrono::days(30);
constexpr std::string_view kApprovalPurpose = "webhook approval";

std::string signing_key_purpose(const WebhookRecord& webhook) { return "webhook " + webhook.id; }
std::string url_purpose(const WebhookRecord& webhook) { return "webhook url " + webhook.id; }

}  // namespace

std::string Webhooks::url_of(const WebhookRecord& webhook) const {
  return vault_.open(webhook.url, url_purpose(webhook));
}

// A webhook whose key file is lost must still be listed, so that it can be removed.
api::Webhook Webhooks::view_of(const WebhookRecord& webhook, uint64_t pending) const {
  api::Webhook view{webhook.id,      "",
                    webhook.events,  {webhook.created_at},
                    pending,         api::Time::of(webhook.delivered_at),
                    webhook.problem, webhook.dropped};
  try {
    view.url = url_of(webhook);
  } catch (const Error& error) {
    view.problem = fmt::format("its URL cannot be read: {}", error.what());
  }
  return view;
}

outbound::HttpClient::Post Webhooks::post_to(const WebhookRecord& webhook) const {
  // create() lets nobody but the operator name this host.
  return {.request = outbound::HttpClient::parse_url(url_of(webhook)),
          .ceilings = policies_.ceilings(webhook.project),
          .may_dial_this_host = !hosts_.is_cluster(),
          .reads_reply_body = false};
}

Task<api::NewWebhook> Webhooks::create(Actor actor, api::CreateWebhook spec) {
  if (spec.url.size() > kLongestUrl)
    fail(Code::invalid_request, "a webhook's URL can have at most {} bytes", kLongestUrl);
  validate_event_filters(spec.events);
  WebhookRecord webhook{actor.project, random_id("hook"), {}, spec.events, {}, now_ms()};
  webhook.url = vault_.seal(spec.url, url_purpose(webhook));
  const auto post = post_to(webhook);
  if (post.request.destination().is_host_loopback()) {
    actor.require_on_host("have a webhook sent to a port of the host");
    if (hosts_.is_cluster())
      fail(Code::invalid_request,
           "any host of a cluster may send a webhook's messages, so its URL cannot name one host's own port");
  }
  outbound::HttpClient::require_within_ceilings(post);
  const std::string key = random_bytes(kSigningKeyBytes);
  webhook.signing_key = vault_.seal(key, signing_key_purpose(webhook));
  co_await offload_query([&] { table_.create(webhook); });
  co_return api::NewWebhook{view_of(webhook, 0), "whsec_" + to_base64(key)};
}

Task<std::vector<api::Webhook>> Webhooks::list(std::string project) {
  co_return co_await offload_query([&] {
    std::vector<api::Webhook> views;
    for (const auto& webhook : table_.all_of(project))
      views.push_back(view_of(webhook, table_.count_messages(webhook.id)));
    return views;
  });
}

Task<std::string> Webhooks::remove(std::string project, std::string id) {
  co_return co_await offload_query([&] { return view_of(table_.remove(project, id), 0).url; });
}

Task<> Webhooks::announce_waiting(SandboxRecord sandbox, api::Approval approval) {
  json::object data = to_json(approval).as_object();
  data["sandbox_name"] = to_json(sandbox.name);
  data["labels"] = to_json(sandbox.labels);
  const WebhookMessage message{.id = "msg_" + approval.id,
                               .type = std::string(kApprovalWaiting),
                               .at = approval.asked_at.ms,
                               .approval = vault_.seal(to_text(data), kApprovalPurpose)};
  co_await offload_query([&] { table_.enqueue(sandbox.project, message, sandbox.id); });
  look_again();
}

Task<> Webhooks::prune() {
  return offload_query([this] { table_.drop_older_than(now_ms() - kMessageLifetime.count()); });
}

void Webhooks::look_again() {
  ++changes_;
  changed_.notify_all();
}

Task<> Webhooks::run() {
  TaskGroup senders(co_await this_executor);
  co_await senders.run_with(keep_running("send to webhooks", [&] { return start_senders(senders); }));
}

Task<> Webhooks::start_senders(TaskGroup& senders) {
  for (;;) {
    const uint64_t changes = changes_;
    const uint64_t commits = events_.commit_count();
    // Nothing tells this host of the messages that other hosts queue.
    Duration wait = hosts_.is_cluster() ? 500ms : 1min;
    std::map<std::string, int64_t> due_times;
    if (hosts_.is_caretaker()) due_times = co_await offload_query([&] { return table_.due_times(); });
    for (const auto& [id, due_at] : due_times) {
      if (const Duration until_due(due_at - now_ms()); until_due > 0ms) {
        wait = std::min(wait, until_due);
      } else if (sending_.insert(id).second) {
        senders.spawn(send_those_due(id));
      }
    }
    if (changes == changes_)
      co_await changed_.unless_notified(
          discard_result(race(sleep_for(wait), events_.wait_for_commit_after(commits))));
  }
}

Task<> Webhooks::send_those_due(std::string id) {
  const ScopeExit leave([&] {
    sending_.erase(id);
    look_again();
  });
  if (!co_await try_to("send to the webhook " + id, send_until_failure(id))) co_await sleep_for(5s);
}

Task<> Webhooks::send_until_failure(const std::string& id) {
  while (hosts_.is_caretaker()) {
    const auto queued = co_await offload_query([&] { return table_.next_due(id, now_ms()); });
    if (!queued) co_return;
    const auto error = co_await attempt(with_timeout(kReceiverTimeout, "its receiver", send(*queued)));
    if (!error) {
      co_await offload_query([&] { table_.note_delivery(*queued); });
      continue;
    }
    const std::string problem = printable(shorten(error->what(), 512));
    if (!queued->webhook.problem) report(fmt::format("cannot deliver to the webhook {}: {}", id, problem));
    const auto delay =
        std::min<Duration>(1s * (1 << std::min<int64_t>(queued->attempts, 10)), kLongestMessageDelay);
    co_await offload_query([&] { table_.note_failure(*queued, problem, now_ms() + delay.count()); });
    co_return co_await sleep_for(kPauseAfterFailure);
  }
}

std::string Webhooks::body_of(const WebhookMessage& message) const {
  const json::value data = message.event
                               ? to_json(api::event_view(*message.event))
                               : parse_json(vault_.open(message.approval.value(), kApprovalPurpose));
  return to_text(
      json::object{{"type", message.type}, {"timestamp", format_time(message.at)}, {"data", data}});
}

Task<> Webhooks::send(const store::QueuedMessage& queued) {
  const auto& [webhook, message, attempts] = queued;
  auto post = post_to(webhook);
  post.body = body_of(message);
  const std::string timestamp = std::to_string(now_ms() / 1000);
  const std::string signature = hmac_sha256(vault_.open(webhook.signing_key, signing_key_purpose(webhook)),
                                            fmt::format("{}.{}.{}", message.id, timestamp, post.body));
  post.headers = {{"Content-Type", "application/json"},
                  {"webhook-id", message.id},
                  {"webhook-timestamp", timestamp},
                  {"webhook-signature", "v1," + to_base64(from_hex(signature).value())}};
  const int status = (co_await client_.send(std::move(post))).status;
  if (status / 100 != 2) fail(Code::bad_peer, "its receiver answered with the status {}", status);
}

}  // namespace airlock::service
