#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

// Of the URL only the host is recorded, since the rest may hold a token.
json::object webhook_detail(const std::string& id, const std::string& url) {
  if (url.empty()) return {{"id", id}};
  return {{"id", id}, {"host", outbound::HttpClient::parse_url(url).authority()}};
}

}  // namespace

Task<> create_webhook(Context& context, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<api::CreateWebhook>();
  const api::NewWebhook webhook = co_await context.service.webhooks().create(exchange.caller, spec);
  exchange.call_record.detail = webhook_detail(webhook.id, webhook.url);
  exchange.call_record.detail["events"] = to_json(webhook.events);
  co_await exchange.reply(201, to_json(webhook));
}

Task<> list_webhooks(Context& context, Exchange& exchange) {
  const auto page = page_of(exchange, co_await context.service.webhooks().list(exchange.caller.project),
                            [](const api::Webhook& webhook) { return webhook.created_at.ms; });
  co_await exchange.reply(200, page_view(page, std::identity()));
}

Task<> remove_webhook(Context& context, Exchange& exchange) {
  const std::string& id = exchange.path_parameters.at("webhook");
  exchange.call_record.detail =
      webhook_detail(id, co_await context.service.webhooks().remove(exchange.caller.project, id));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
