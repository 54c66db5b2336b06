// The routes about the daemon itself, and who may use it.
#include "daemon/keys.h"
#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {
namespace {

constexpr std::string_view kOpenApi =
#include "openapi.json.inc"
    ;

struct KeyBody {
  std::optional<std::string> name;
};
BOOST_DESCRIBE_STRUCT(KeyBody, (), (name))

json::object key_view(const store::KeyRecord& key) {
  return {{"id", key.id}, {"name", to_json(key.name)}, {"created_at", format_time(key.created_at)}};
}

}  // namespace

Task<> create_key(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<KeyBody>();
  const NewKey made = co_await offload(
      [&] { return daemon::create_key(api.host.catalog, exchange.caller.project, body.name); });
  json::object view = key_view(made.record);
  view["key"] = made.key;
  co_await exchange.reply(201, view);
}

Task<> list_keys(Api& api, Exchange& exchange) {
  const auto page = co_await offload(
      [&] { return api.host.catalog.list_keys(exchange.caller.project, page_request(exchange)); });
  co_await exchange.reply(200, page_view(page, key_view));
}

Task<> remove_key(Api& api, Exchange& exchange) {
  const std::string& key = exchange.path_parameters.at("key");
  if (!co_await offload([&] { return api.host.catalog.remove_key(exchange.caller.project, key); })) {
    fail(Code::key_not_found, "no key has that id or name: airlock key ls shows them");
  }
  co_await exchange.reply_no_content();
}

Task<> describe_daemon(Api& api, Exchange& exchange) {
  const vm::Engine& engine = *(co_await sandbox::choose_engine(api.host)).engine;
  co_await exchange.reply(
      200, json::object{{"version", AIRLOCK_VERSION},
                        {"engine", engine.name()},
                        {"engine_version", engine.version()},
                        {"isolation", isolation_name(engine.uses_kvm())},
                        {"url", to_json(api.url)},
                        {"preview_domain", api.previews ? json::value(api.previews->domain()) : nullptr}});
}

Task<> stop_daemon(Api& api, Exchange& exchange) {
  api.stop_waiters.push_back(duplicate(exchange.link().socket.fd()));
  co_await exchange.reply_no_content();
  api.stop_requested.set();
}

Task<> describe_api(Api&, Exchange& exchange) { return exchange.reply(200, "application/json", kOpenApi); }

}  // namespace airlock::daemon::v1
