#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

api::Secret secret_view(const SecretRecord& secret) {
  using Kind = api::SecretSourceKind;
  // Which file or command is the operator's business.
  const Kind source = !secret.source ? Kind::value : secret.source->file ? Kind::file : Kind::command;
  const bool has_problem = secret.renewal && !secret.renewal->problem.empty();
  return {secret.slots,
          secret.name,
          api::names_of(secret.rules),
          source,
          {secret.updated_at},
          api::Time::of(secret.expires_at),
          policy::kind_name(secret.kind),
          has_problem ? std::optional(secret.renewal->problem) : std::nullopt};
}

}  // namespace

Task<> set_secret(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::SetSecret>();
  service::SecretSpec spec{body.value, body.rules,   body.headers,
                           body.query, body.inject,  body.allow_other_credentials,
                           body.file,  body.command, body.ttl_ms};
  if (body.kind) spec.kind = policy::parse_kind(*body.kind);
  const auto secret = co_await context.service.secrets().set(
      exchange.caller, exchange.path_parameters.at("name"), std::move(spec));
  co_await exchange.reply(200, to_json(secret_view(secret)));
}

Task<> list_secrets(Context& context, Exchange& exchange) {
  co_await exchange.reply(
      200, page_view(co_await context.service.secrets().list(exchange.caller.project, page_request(exchange)),
                     secret_view));
}

Task<> remove_secret(Context& context, Exchange& exchange) {
  co_await context.service.secrets().remove(exchange.caller, exchange.path_parameters.at("name"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
