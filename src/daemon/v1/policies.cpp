// The routes for a sandbox's policy, for saved ones, and for a project's ceiling.
#include "daemon/v1/handlers.h"
#include "sandbox/policy_advice.h"

namespace airlock::daemon::v1 {
namespace {

using Change = sandbox::Sandbox::Change;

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

json::object saved_view(const store::PolicyRecord& record) {
  return {{"name", record.name},
          {"updated_at", format_time(record.updated_at)},
          {"policy", to_json(record.spec)}};
}

Task<> change_policy(Api& api, Exchange& exchange, Change how) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  auto grant = co_await offload([&] { return api.host.policies.resolve(exchange.caller, spec); });
  co_await sandbox->change_policy(exchange.caller, std::move(grant), how);
  co_await reply_with(exchange, sandbox::spec_of(sandbox->record()));
}

Task<> note_change(Api& api, const Exchange& exchange, std::string action, json::object detail) {
  return api.host.audit.append(
      exchange.caller.project, {""},
      exchange.caller.audit_record(sandbox::AuditKind::policy, std::move(action), std::move(detail)));
}

}  // namespace

Task<> get_policy(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  policy::Remarks remarks;
  for (const auto& preset : sandbox->record().presets) remarks[preset.name] = policy::describe(preset.rules);
  co_await reply_with(exchange, sandbox::spec_of(sandbox->record()), remarks);
}

Task<> set_policy(Api& api, Exchange& exchange) { return change_policy(api, exchange, Change::replace); }
Task<> add_to_policy(Api& api, Exchange& exchange) { return change_policy(api, exchange, Change::add); }

Task<> explain_policy(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<ExplainBody>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  const auto explanation = co_await offload(
      [&, record = sandbox->record()] { return sandbox::explain(api.host, record, body.method, body.url); });
  co_await exchange.reply(200, to_json(explanation));
}

Task<> suggest_policy(Api& api, Exchange& exchange) {
  const std::string& project = exchange.caller.project;
  sandbox::Service::Handle living;
  const std::string id =
      co_await api.service.find_audit_log(project, exchange.path_parameters.at("id"), living);
  co_await exchange.reply(200, to_json(co_await sandbox::suggest(api.host, project, id)));
}

Task<> parse_policy(Api&, Exchange& exchange) {
  const std::string text = co_await exchange.read_whole_body();
  const std::string name = exchange.parameter("name").value_or("policy");
  co_await exchange.reply(200, to_json(co_await offload([&] { return policy::read_policy(name, text); })));
}

Task<> save_saved_policy(Api& api, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  const json::object view = saved_view(co_await offload([&] {
    return api.host.policies.save(exchange.caller.project, exchange.path_parameters.at("name"), spec);
  }));
  co_await note_change(api, exchange, "save", view);
  co_await exchange.reply(200, view);
}

Task<> list_saved_policies(Api& api, Exchange& exchange) {
  const auto page = co_await offload(
      [&] { return api.host.catalog.list_policies(exchange.caller.project, page_request(exchange)); });
  co_await exchange.reply(200, page_view(page, saved_view));
}

Task<> get_saved_policy(Api& api, Exchange& exchange) {
  const auto record = co_await offload(
      [&] { return api.host.policies.find(exchange.caller.project, exchange.path_parameters.at("name")); });
  co_await reply_with(exchange, record.spec);
}

Task<> remove_saved_policy(Api& api, Exchange& exchange) {
  const std::string& name = exchange.path_parameters.at("name");
  co_await offload([&] { api.host.policies.remove(exchange.caller.project, name); });
  co_await note_change(api, exchange, "remove", {{"name", name}});
  co_await exchange.reply_no_content();
}

Task<> get_ceiling(Api& api, Exchange& exchange) {
  const auto ceiling = api.host.projects.get(exchange.caller.project).ceiling;
  if (!ceiling)
    fail(Code::policy_not_found, "the project {} has no ceiling of its own", quote(exchange.caller.project));
  co_await reply_with(exchange, ceiling->spec);
}

Task<> set_ceiling(Api& api, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  co_await api.service.set_ceiling(exchange.caller, spec);
  co_await reply_with(exchange, spec);
}

Task<> remove_ceiling(Api& api, Exchange& exchange) {
  co_await api.service.set_ceiling(exchange.caller, std::nullopt);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::daemon::v1
