#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

Role parse_role(const std::string& text) {
  for (const auto role : {kRead, kUse, kAdmin, kOperator}) {
    if (name_of(role) == text) return role;
  }
  fail(Code::invalid_request, "{} is not a role: choose operator, admin, use or read", quote(text));
}

api::Key key_view(const service::Keys& keys, const KeyRecord& key) {
  return {.id = key.id,
          .name = key.name,
          .project = key.project,
          .role = key.role,
          .can_approve = key.can_approve || key.role >= kAdmin,
          .created_at = {key.created_at},
          .expires_at = api::Time::of(key.expires_at),
          .last_used_at = api::Time::of(keys.last_use_of(key))};
}

}  // namespace

Task<> create_key(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::CreateKey>();
  const service::NewKey made = co_await context.service.keys().create(
      exchange.caller, {body.name, parse_role(body.role), body.can_approve, body.ttl_ms});
  co_await exchange.reply(201, to_json(api::NewKey{key_view(context.service.keys(), made.record), made.key}));
}

Task<> list_keys(Context& context, Exchange& exchange) {
  const auto project = exchange.request().headers.get(api::kProjectHeader)
                           ? std::optional(exchange.caller.project)
                           : std::nullopt;
  const auto page = co_await context.service.keys().list(project, page_request(exchange));
  co_await exchange.reply(200, page_view(page, std::bind_front(key_view, std::cref(context.service.keys()))));
}

Task<> remove_key(Context& context, Exchange& exchange) {
  co_await context.service.keys().remove(exchange.caller, exchange.path_parameters.at("key"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
