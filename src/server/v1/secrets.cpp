#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

json::object secret_view(const SecretRecord& secret) {
  // Which file or command is the operator's business.
  json::object view{{"name", secret.name},
                    {"rules", to_json(secret.rules)},
                    {"source", !secret.source        ? "value"
                               : secret.source->file ? "file"
                                                     : "command"},
                    {"updated_at", format_time(secret.updated_at)},
                    {"expires_at", time_or_null(secret.expires_at)}};
  add_slots(view, secret.slots);
  return view;
}

}  // namespace

Task<> set_secret(Api& api, Exchange& exchange) {
  auto spec = co_await exchange.read_json<service::SecretSpec>();
  const auto secret = co_await api.service.secrets().set(exchange.caller, exchange.path_parameters.at("name"),
                                                         std::move(spec));
  co_await exchange.reply(200, secret_view(secret));
}

Task<> list_secrets(Api& api, Exchange& exchange) {
  co_await exchange.reply(
      200, page_view(co_await api.service.secrets().list(exchange.caller.project, page_request(exchange)),
                     secret_view));
}

Task<> remove_secret(Api& api, Exchange& exchange) {
  co_await api.service.secrets().remove(exchange.caller, exchange.path_parameters.at("name"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
