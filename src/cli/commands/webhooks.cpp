// The subcommands of `airlock webhook`.
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {

void create_webhook(const std::string& url, const Strings& events, bool json) {
  const json::value reply = connect().open(api::kCreateWebhook(), {url, events}).read_json();
  if (json) return print_json(reply);
  const auto webhook = client::parse_reply<api::NewWebhook>(reply);
  print_notice(
      fmt::format("made the webhook {}; the secret that signs its messages is shown only now", webhook.id));
  print_line(webhook.secret);
}

void list_webhooks(const ListOptions& format) {
  const auto to_row = [](const api::Webhook& webhook) -> Strings {
    return {webhook.id,
            webhook.url,
            webhook.events.empty() ? "all" : join(webhook.events, ","),
            std::to_string(webhook.pending),
            std::to_string(webhook.dropped),
            text_of(webhook.problem)};
  };
  print_list<api::Webhook>(connect().list(api::kListWebhooks()), format,
                           {"ID", "URL", "EVENTS", "PENDING", "DROPPED", "PROBLEM"}, to_row);
}

}  // namespace airlock::cli
