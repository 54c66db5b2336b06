#include "server/log.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

// A list leaves out a policy that has more rules, so that its cost does not grow with policies.
constexpr size_t kMostListedRules = 100;
constexpr size_t kRemovalsAtOnce = 16;

size_t count_rules(const SandboxRecord& record) {
  const policy::Policy& policy = record.policy;
  size_t count = policy.allow.size() + policy.ask.size() + policy.deny.size() + policy.held.size() +
                 record.header_rules.size();
  for (const auto& binding : record.bindings)
    count += binding.rules.size() + binding.slots.headers.size() + binding.slots.query.size();
  return count;
}

api::SandboxPolicy policy_view(const SandboxRecord& record) {
  api::SandboxPolicy view{.ask = api::names_of(record.policy.ask),
                          .deny = api::names_of(record.policy.deny),
                          .held = api::names_of(record.policy.held),
                          .allow_provider_tools = record.policy.allow_provider_tools,
                          .host_ports = record.policy.host_ports};
  for (const auto& rule : record.policy.allow) view.allow.emplace_back(policy::Entry{.rule = rule});
  for (const auto& preset : record.presets) view.allow.emplace_back(policy::Entry{.preset = preset.name});
  for (const auto& binding : record.bindings)
    view.secrets.push_back(
        {binding.slots, binding.secret, binding.env, binding.placeholder, api::names_of(binding.rules)});
  for (const auto& rule : record.header_rules)
    view.header_rules.push_back({policy::describe(rule.rules), rule.header, rule.secrets});
  return view;
}

api::SandboxSummary summary_view(const Context& context, const service::Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  const Lifetime& lifetime = record.lifetime;
  api::SandboxSummary view{
      .id = record.id,
      .name = record.name,
      .project = record.project,
      .state = sandbox.visible_state(),
      .damage = record.damage,
      .created_at = {record.created_at},
      .template_ = record.template_name,
      .template_digest = record.template_digest,
      .snapshot = record.snapshot,
      .parent = record.parent,
      .image_digest = "sha256:" + image_digest(layers_of(record)),
      .labels = record.labels,
      .env = record.env,
      .workdir = record.workdir,
      .user = record.defaults.user,
      .command = record.defaults.command(),
      .lifetime = {lifetime.idle_timeout_ms, lifetime.on_idle, lifetime.activity, lifetime.ttl_ms,
                   lifetime.on_deadline, api::Time::of(lifetime.deadline), lifetime.checkpoint_every_ms},
      .cpus = record.cpus,
      .memory_mib = record.memory_mib,
      .disk_mib = record.disk_mib,
      .engine = record.engine,
      .engine_version = record.engine_version,
      .fallback_reason = record.fallback_reason,
      .isolation = isolation_of(record.kvm),
      .started_by = record.started_by,
      .remove_on_disconnect = record.remove_on_disconnect,
      .lease_ms = record.lease_ms,
      .public_ports = record.e2b && record.e2b->public_ports,
      .volumes = api::views_of(record.volumes)};
  if (sandbox.is_paused_for_space()) view.pause_reason = api::PauseReason::disk_full;
  if (record.state == SandboxState::dead) view.death = {record.cause_of_death, record.last_console_lines};
  if (const auto& checkpoint = record.last_checkpoint; checkpoint && view.death) {
    view.death->last_checkpoint = checkpoint->snapshot;
    view.death->last_checkpoint_at = {checkpoint->taken_at};
  }
  service::Cluster* cluster = context.service.cluster();
  view.durable = cluster != nullptr ? record.is_in_bucket : record.state == SandboxState::suspended;
  if (cluster != nullptr && !record.is_in_bucket) {
    const auto host = cluster->membership().find(record.last_host);
    view.host = host ? host->name : record.last_host;
  }
  for (const auto& preview : record.previews) {
    view.ports.push_back({preview.port, preview.public_});
    if (context.previews) view.ports.back().url = context.previews->link_to({record.id, preview.port}, {});
  }
  return view;
}

// A key that only reads gets no guest's output, and no variable, since people put keys into those.
void redact_for(const Actor& caller, api::SandboxSummary& view) {
  if (caller.role >= kUse) return;
  for (auto& [name, value] : view.env) value.clear();
  if (view.death) view.death->console.clear();
}

json::value listed_view(const Context& context, const Actor& caller, const service::Sandbox& sandbox) {
  const bool omits_policy = count_rules(sandbox.record()) > kMostListedRules;
  api::ListedSandbox view{
      {summary_view(context, sandbox), omits_policy ? api::SandboxPolicy() : policy_view(sandbox.record())},
      omits_policy};
  redact_for(caller, view);
  json::value fields = to_json(view);
  if (omits_policy) {
    for (const auto& name : field_names<api::SandboxPolicy>()) fields.as_object().erase(name);
  }
  return fields;
}

// What a retry must repeat. It may hold its sandbox in another way.
std::string identity_of(api::CreateSandbox body) {
  body.remove_on_disconnect = std::exchange(body.lease_ms, 0) > 0 || body.remove_on_disconnect;
  return "create " + canonical_text(to_json(body));
}

Task<> remove_one_of_many(service::Service& service, Actor caller, std::string id,
                          api::RemovedSandboxes& result) {
  if (const auto error = co_await attempt(service.remove_sandbox(caller, id))) {
    result.failed.push_back({id, error_view(*error)});
  } else {
    result.removed.push_back(id);
  }
}

Task<> remove_each(service::Service& service, Actor caller, api::Strings ids, TaskGroup& removals,
                   api::RemovedSandboxes& result) {
  for (const std::string& id : ids) {
    co_await removals.drain(kRemovalsAtOnce - 1);
    removals.spawn(remove_one_of_many(service, caller, id, result));
  }
  co_await removals.drain();
}

}  // namespace

api::Sandbox sandbox_view(const Context& context, const service::Sandbox& sandbox) {
  return {summary_view(context, sandbox), policy_view(sandbox.record())};
}

service::SandboxOverrides overrides_of(const api::SandboxOverrides& given) {
  return {given.name,       given.labels,       given.lifetime,
          given.policy,     given.allow,        given.secrets,
          given.ask,        given.deny,         given.allow_provider_tools,
          given.host_ports, given.token_budget, given.env};
}

Task<> create_sandbox(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::CreateSandbox>();
  if (body.image && body.template_) fail(Code::invalid_request, "give 'template' or 'image', not both");
  validate_lease(body.remove_on_disconnect, body.lease_ms);
  service::Hold imported;
  if (body.image) {
    imported = co_await exchange.while_connected(
        context.service.images().import_image(exchange.caller, {*body.image, api::Pull::missing},
                                              [](const service::Progress&) { return yield(); }));
  }
  service::CreateSpec spec{.source = imported ? imported->name : body.template_.value_or(kBaseTemplate),
                           .overrides = overrides_of(body),
                           .workdir = body.workdir,
                           .user = body.user,
                           .cpus = body.cpus,
                           .memory_mib = body.memory_mib,
                           .disk_mib = body.disk_mib,
                           .cold = body.cold,
                           .volumes = body.volumes};
  spec.overrides.remove_on_disconnect = body.remove_on_disconnect;
  spec.overrides.lease_ms = body.lease_ms;
  const auto idempotency = idempotency_of(exchange, identity_of(body));
  const auto sandbox = co_await context.service.launcher().create(exchange.caller, spec, idempotency);
  begin_lease(exchange, *sandbox, idempotency ? 2s : 0s);
  log(Level::info, "answering a create",
      {{"request_id", exchange.id()},
       {"id", sandbox->record().id},
       {"guest_ran_ms", sandbox->running_for().count()}});
  co_await exchange.reply(201, to_json(sandbox_view(context, *sandbox)));
}

Task<> list_sandboxes(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kListSandboxes);
  const service::SandboxFilter filter{
      .state = query.state, .labels = parse_labels(query.label), .newest_first = query.newest_first};
  const auto listed =
      co_await context.service.sandboxes().list(exchange.caller.project, filter, page_request(exchange));
  Page<json::value> page{.next = listed.next};
  size_t bytes = 0;
  for (const auto& [sandbox, cursor] : listed.items) {
    bytes += to_text(page.items.emplace_back(listed_view(context, exchange.caller, *sandbox))).size();
    if (bytes <= kPageBytes || page.items.size() == listed.items.size()) continue;
    page.next = cursor;
    break;
  }
  co_await exchange.reply(200, page_view(page, std::identity()));
}

Task<> get_sandbox(Context& context, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(context, exchange);
  const auto network = co_await sandbox->network_status();
  const TokenUsage tokens = co_await sandbox->token_usage();
  api::SandboxDetail view{sandbox_view(context, *sandbox), network, tokens};
  redact_for(exchange.caller, view);
  co_await exchange.reply(200, to_json(view));
}

Task<> update_sandbox(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::UpdateSandbox>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  exchange.call_record.detail = {{"name", to_json(body.name)},
                                 {"labels", to_json(body.labels)},
                                 {"lifetime", to_json(body.lifetime)},
                                 {"lease_ms", to_json(body.lease_ms)},
                                 {"token_budget", to_json(body.token_budget)}};
  if (body.remove_on_disconnect == true)
    fail(Code::invalid_request, "'remove_on_disconnect' can only be turned on by the create call");
  validate_token_budget(body.token_budget.value_or(0));
  co_await sandbox->update({body.name, body.labels, body.lifetime, body.remove_on_disconnect == false,
                            body.lease_ms, body.lease_check});
  if (body.token_budget) co_await sandbox->set_token_budget(*body.token_budget);
  co_await exchange.reply(200, to_json(sandbox_view(context, *sandbox)));
}

Task<> remove_sandbox(Context& context, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await sandbox->remove(exchange.caller);
  co_await exchange.reply_no_content();
}

Task<> remove_sandboxes(Context& context, Exchange& exchange) {
  const LabelFilter labels = parse_labels(query_of(exchange, api::kRemoveSandboxes).label);
  if (labels.empty())
    fail(Code::invalid_request, "give at least one 'label', or the id of a sandbox in the path");
  api::Strings ids;
  for (const auto& listed :
       (co_await context.service.sandboxes().list_all(exchange.caller.project, {.labels = labels})).items)
    ids.push_back(listed.sandbox->record().id);
  api::RemovedSandboxes result;
  TaskGroup removals(co_await this_executor);
  co_await removals.run_with(remove_each(context.service, exchange.caller, ids, removals, result));
  co_await exchange.reply(result.failed.empty() ? 200 : 207, to_json(result));
}

}  // namespace airlock::server::v1
