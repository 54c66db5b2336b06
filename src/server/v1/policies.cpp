// The routes for a sandbox's policy, for saved ones, and for a project's ceiling.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

using Change = service::Sandbox::Change;

Task<> reply_with(Exchange& exchange, policy::Spec spec, policy::Remarks remarks = {}) {
  if (query_of(exchange, api::kGetPolicy).format == api::PolicyFormat::toml)
    co_return co_await exchange.reply(200, "application/toml", policy::write_policy(spec, remarks));
  co_await exchange.reply(200, to_json(spec));
}

api::SavedPolicy saved_view(const PolicyRecord& record) {
  return {.name = record.name, .updated_at = {record.updated_at}, .policy = record.spec};
}

Task<> change_policy(Context& context, Exchange& exchange, Change how) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  auto grant = co_await context.service.policies().resolve(exchange.caller, spec);
  co_await sandbox->change_policy(exchange.caller, std::move(grant), how);
  co_await reply_with(exchange, service::spec_of(sandbox->record()));
}

}  // namespace

Task<> get_policy(Context& context, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(context, exchange);
  policy::Remarks remarks;
  for (const auto& preset : sandbox->record().presets) remarks[preset.name] = policy::describe(preset.rules);
  co_await reply_with(exchange, service::spec_of(sandbox->record()), remarks);
}

Task<> set_policy(Context& context, Exchange& exchange) {
  return change_policy(context, exchange, Change::replace);
}
Task<> add_to_policy(Context& context, Exchange& exchange) {
  return change_policy(context, exchange, Change::add);
}

Task<> explain_policy(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::ExplainPolicy>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  const auto explanation =
      co_await context.service.policies().explain(sandbox->record(), body.method, body.url);
  co_await exchange.reply(200, to_json(explanation));
}

Task<> suggest_policy(Context& context, Exchange& exchange) {
  const std::string& project = exchange.caller.project;
  service::SandboxHandle living;
  const std::string id =
      co_await context.service.sandboxes().find_audit_log(project, exchange.path_parameters.at("id"), living);
  co_await exchange.reply(200, to_json(co_await context.service.policies().suggest(project, id)));
}

Task<> parse_policy(Context&, Exchange& exchange) {
  const std::string text = co_await exchange.read_whole_body();
  const std::string name = query_of(exchange, api::kParsePolicy).name;
  co_await exchange.reply(200, to_json(co_await offload([&] { return policy::read_policy(name, text); })));
}

Task<> save_saved_policy(Context& context, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  const auto saved =
      co_await context.service.policies().save(exchange.caller, exchange.path_parameters.at("name"), spec);
  co_await exchange.reply(200, to_json(saved_view(saved)));
}

Task<> list_saved_policies(Context& context, Exchange& exchange) {
  const auto page = co_await context.service.policies().list(exchange.caller.project, page_request(exchange));
  co_await exchange.reply(200, page_view(page, saved_view));
}

Task<> get_saved_policy(Context& context, Exchange& exchange) {
  const auto record =
      co_await context.service.policies().find(exchange.caller.project, exchange.path_parameters.at("name"));
  co_await reply_with(exchange, record.spec);
}

Task<> remove_saved_policy(Context& context, Exchange& exchange) {
  co_await context.service.policies().remove(exchange.caller, exchange.path_parameters.at("name"));
  co_await exchange.reply_no_content();
}

Task<> get_ceiling(Context& context, Exchange& exchange) {
  const auto ceiling = context.service.projects().get(exchange.caller.project).ceiling;
  if (!ceiling)
    fail(Code::policy_not_found, "the project {} has no ceiling of its own", quote(exchange.caller.project));
  co_await reply_with(exchange, ceiling->spec);
}

Task<> set_ceiling(Context& context, Exchange& exchange) {
  const auto spec = co_await exchange.read_json<policy::Spec>();
  co_await context.service.projects().set_ceiling(exchange.caller, spec);
  co_await reply_with(exchange, spec);
}

Task<> remove_ceiling(Context& context, Exchange& exchange) {
  co_await context.service.projects().set_ceiling(exchange.caller, std::nullopt);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
