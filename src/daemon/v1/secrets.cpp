#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {
namespace {

json::object secret_view(const store::SecretRecord& secret) {
  return {{"name", secret.name},
          {"rules", to_json(secret.rules)},
          {"headers", to_json(secret.slots.headers)},
          {"query", to_json(secret.slots.query)},
          {"updated_at", format_time(secret.updated_at)}};
}

}  // namespace

Task<> set_secret(Api& api, Exchange& exchange) {
  auto spec = co_await exchange.read_json<sandbox::SecretSpec>();
  const auto secret = co_await api.service.set_secret(exchange.caller.project,
                                                      exchange.path_parameters.at("name"), std::move(spec));
  co_await exchange.reply(200, secret_view(secret));
}

Task<> list_secrets(Api& api, Exchange& exchange) {
  co_await exchange.reply(
      200, page_view(co_await api.service.list_secrets(exchange.caller.project, page_request(exchange)),
                     secret_view));
}

Task<> remove_secret(Api& api, Exchange& exchange) {
  co_await api.service.remove_secret(exchange.caller.project, exchange.path_parameters.at("name"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::daemon::v1
