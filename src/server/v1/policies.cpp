// The routes for a sandbox's policy, for saved ones, and for a project's ceiling.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

using Change = service::Sandbox::Change;

BOOST_DEFINE_FIXED_ENUM_CLASS(Format, uint8_t, json, toml)

struct ExplainBody {
  std::string method = "GET";
  std::string url;
};
BOOST_DESCRIBE_STRUCT(ExplainBody, (), (method, url))

bool wants_toml(const Exchange& exchange) {
  const json::string text(exchange.parameter("format").value_or("json"));
  return from_json<Format>(text, UnknownFields::refuse, "format") == Format::toml;
}

Task<> reply_with(Exchange& exchange, policy::Spec spec, policy::Remarks remarks = {}) {
  if (wants_toml(exchange))
    co_return co_await exchange.reply(200, "application/toml", policy::write_policy(spec, remarks));
  co_await exchange.reply(200, to_json(spec));
}

json::object saved_view(const PolicyRecord& record) {
  return {{"name", record.name},
          {"updated_at", format_time(record.updated_at)},
          {"policy", to_json(record.spec)}};
}

Task<> change_policy(Api& api, Exchange& exchange, Change how) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  auto grant = co_await api.service.policies().resolve(exchange.caller, spec);
  co_await sandbox->change_policy(exchange.caller, std::move(grant), how);
  co_await reply_with(exchange, service::spec_of(sandbox->record()));
}

}  // namespace

Task<> get_policy(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  policy::Remarks remarks;
  for (const auto& preset : sandbox->record().presets) remarks[preset.name] = policy::describe(preset.rules);
  co_await reply_with(exchange, service::spec_of(sandbox->record()), remarks);
}

Task<> set_policy(Api& api, Exchange& exchange) { return change_policy(api, exchange, Change::replace); }
Task<> add_to_policy(Api& api, Exchange& exchange) { return change_policy(api, exchange, Change::add); }

Task<> explain_policy(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<ExplainBody>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  const auto explanation = co_await api.service.policies().explain(sandbox->record(), body.method, body.url);
  co_await exchange.reply(200, to_json(explanation));
}

Task<> suggest_policy(Api& api, Exchange& exchange) {
  const std::string& project = exchange.caller.project;
  service::SandboxHandle living;
  const std::string id =
      co_await api.service.sandboxes().find_audit_log(project, exchange.path_parameters.at("id"), living);
  co_await exchange.reply(200, to_json(co_await api.service.policies().suggest(project, id)));
}

Task<> parse_policy(Api&, Exchange& exchange) {
  const std::string text = co_await exchange.read_whole_body();
  const std::string name = exchange.parameter("name").value_or("policy");
  co_await exchange.reply(200, to_json(co_await offload([&] { return policy::read_policy(name, text); })));
}

Task<> save_saved_policy(Api& api, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  const auto saved =
      co_await api.service.policies().save(exchange.caller, exchange.path_parameters.at("name"), spec);
  co_await exchange.reply(200, saved_view(saved));
}

Task<> list_saved_policies(Api& api, Exchange& exchange) {
  const auto page = co_await api.service.policies().list(exchange.caller.project, page_request(exchange));
  co_await exchange.reply(200, page_view(page, saved_view));
}

Task<> get_saved_policy(Api& api, Exchange& exchange) {
  const auto record =
      co_await api.service.policies().find(exchange.caller.project, exchange.path_parameters.at("name"));
  co_await reply_with(exchange, record.spec);
}

Task<> remove_saved_policy(Api& api, Exchange& exchange) {
  co_await api.service.policies().remove(exchange.caller, exchange.path_parameters.at("name"));
  co_await exchange.reply_no_content();
}

Task<> get_ceiling(Api& api, Exchange& exchange) {
  const auto ceiling = api.service.projects().get(exchange.caller.project).ceiling;
  if (!ceiling)
    fail(Code::policy_not_found, "the project {} has no ceiling of its own", quote(exchange.caller.project));
  co_await reply_with(exchange, ceiling->spec);
}

Task<> set_ceiling(Api& api, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  co_await api.service.projects().set_ceiling(exchange.caller, spec);
  co_await reply_with(exchange, spec);
}

Task<> remove_ceiling(Api& api, Exchange& exchange) {
  co_await api.service.projects().set_ceiling(exchange.caller, std::nullopt);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
