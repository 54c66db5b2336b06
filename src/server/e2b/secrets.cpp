// E2B's secrets are Airlock's own. One that is made here names no hosts, and only a header rule can use it.
#include "server/e2b/handlers.h"

namespace airlock::server::e2b {
namespace {

constexpr std::string_view kIdPrefix = "sec_";

struct SecretRequest {
  std::string name;
  std::string value;
  std::optional<StringMap> metadata;
  std::optional<bool> randomizedPlaceholder;
};
BOOST_DESCRIBE_STRUCT(SecretRequest, (), (name, value, metadata, randomizedPlaceholder))

json::object view_of(const SecretRecord& secret) {
  return {{"secretID", std::string(kIdPrefix) + secret.name},
          {"name", secret.name},
          {"currentVersion", secret.version},
          {"metadata", to_json(secret.labels)},
          {"createdAt", format_time(secret.created_at)},
          {"updatedAt", format_time(secret.updated_at)}};
}

Task<SecretRecord> find_secret(Adapter& adapter, const Exchange& exchange) {
  std::string name = exchange.path_parameters.at("secret");
  if (name.starts_with(kIdPrefix)) name.erase(0, kIdPrefix.size());
  for (const std::string& spelling : {name, to_lower(name)}) {
    if (const auto found = co_await adapter.service.secrets().find(exchange.caller.project, spelling))
      co_return *found;
  }
  fail(Code::secret_not_found, "there is no secret {}: store it with airlock secret set",
       quote(to_lower(name)));
}

}  // namespace

Task<> create_secret(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<SecretRequest>(exchange);
  if (body.randomizedPlaceholder == true) unsupported("randomizedPlaceholder");
  const std::string name = to_lower(body.name);
  if (name.starts_with(kIdPrefix))
    fail(Code::invalid_request, "a secret's name cannot start with {}", kIdPrefix);
  const service::SecretSpec spec{
      .value = body.value, .labels = body.metadata, .for_header_rules = true, .must_be_new = true};

  co_await exchange.reply(201, view_of(co_await adapter.service.secrets().set(exchange.caller, name, spec)));
}

// One that was stored for certain hosts still is.
Task<> update_secret(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<SecretRequest>(exchange);
  const SecretRecord old = co_await find_secret(adapter, exchange);
  const service::SecretSpec spec{.value = body.value, .labels = body.metadata};

  co_await exchange.reply(200,
                          view_of(co_await adapter.service.secrets().set(exchange.caller, old.name, spec)));
}

Task<> get_secret(Adapter& adapter, Exchange& exchange) {
  co_await exchange.reply(200, view_of(co_await find_secret(adapter, exchange)));
}

Task<> list_secrets(Adapter& adapter, Exchange& exchange) {
  std::vector<std::pair<std::string, json::object>> items;
  for (const auto& secret :
       (co_await adapter.service.secrets().list(exchange.caller.project, {.limit = INT32_MAX})).items)
    items.emplace_back(position_of(secret.created_at, secret.name), view_of(secret));
  co_await reply_with_page(exchange, std::move(items), PageOrder::descending);
}

Task<> remove_secret(Adapter& adapter, Exchange& exchange) {
  co_await adapter.service.secrets().remove(exchange.caller, (co_await find_secret(adapter, exchange)).name);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::e2b
