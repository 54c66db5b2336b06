#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

struct KeyBody {
  std::optional<std::string> name;
  std::string role = "use";
  bool can_approve = false;
  int64_t ttl_ms = 0;
};
BOOST_DESCRIBE_STRUCT(KeyBody, (), (name, role, can_approve, ttl_ms))

Role parse_role(const std::string& text) {
  for (const auto role : {kRead, kUse, kAdmin}) {
    if (name_of(role) == text) return role;
  }
  fail(Code::invalid_request, "{} is not a role: choose admin, use or read", quote(text));
}

json::object key_view(const service::Keys& keys, const KeyRecord& key) {
  return {{"id", key.id},
          {"name", to_json(key.name)},
          {"project", key.project},
          {"role", name_of(key.role)},
          {"can_approve", key.can_approve || key.role >= kAdmin},
          {"created_at", format_time(key.created_at)},
          {"expires_at", time_or_null(key.expires_at)},
          {"last_used_at", time_or_null(keys.last_use_of(key))}};
}

}  // namespace

Task<> create_key(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<KeyBody>();
  const service::NewKey made = co_await api.service.keys().create(
      exchange.caller, {body.name, parse_role(body.role), body.can_approve, body.ttl_ms});
  json::object view = key_view(api.service.keys(), made.record);
  view["key"] = made.key;
  co_await exchange.reply(201, view);
}

Task<> list_keys(Api& api, Exchange& exchange) {
  const auto project =
      exchange.request().headers.get(kProjectHeader) ? std::optional(exchange.caller.project) : std::nullopt;
  const auto page = co_await api.service.keys().list(project, page_request(exchange));
  co_await exchange.reply(200, page_view(page, std::bind_front(key_view, std::cref(api.service.keys()))));
}

Task<> remove_key(Api& api, Exchange& exchange) {
  co_await api.service.keys().remove(exchange.caller, exchange.path_parameters.at("key"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
