#include "server/log.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

struct CreateBody {
  std::optional<std::string> template_;
  std::optional<std::string> image;
  std::optional<std::string> name;
  StringMap labels;
  StringMap env;
  std::optional<std::string> workdir;
  std::optional<uint32_t> cpus;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> disk_mib;
  LifetimeChange lifetime;
  std::optional<policy::Spec> policy;
  std::vector<policy::Entry> allow;
  std::vector<service::BindingSpec> secrets;
  policy::Rules ask;
  policy::Rules deny;
  bool allow_provider_tools = false;
  bool cold = false;
  bool remove_on_disconnect = false;
  int64_t lease_ms = 0;
};
BOOST_DESCRIBE_STRUCT(CreateBody, (),
                      (template_, image, name, labels, env, workdir, cpus, memory_mib, disk_mib, lifetime,
                       policy, allow, secrets, ask, deny, allow_provider_tools, cold, remove_on_disconnect,
                       lease_ms))

struct UpdateBody {
  std::optional<std::string> name;
  std::map<std::string, std::optional<std::string>> labels;
  LifetimeChange lifetime;
  std::optional<bool> remove_on_disconnect;
  std::optional<int64_t> lease_ms;
  std::optional<std::vector<std::string>> lease_check;
};
BOOST_DESCRIBE_STRUCT(UpdateBody, (), (name, labels, lifetime, remove_on_disconnect, lease_ms, lease_check))

// A list leaves out a policy that has more rules, so that its cost does not grow with policies.
constexpr size_t kMostListedRules = 100;

size_t count_rules(const SandboxRecord& record) {
  const policy::Policy& policy = record.policy;
  size_t count = policy.allow.size() + policy.ask.size() + policy.deny.size() + policy.held.size() +
                 record.header_rules.size();
  for (const auto& binding : record.bindings)
    count += binding.rules.size() + binding.slots.headers.size() + binding.slots.query.size();
  return count;
}

void add_policy(json::object& view, const SandboxRecord& record) {
  json::array secrets;

  for (const auto& binding : record.bindings) {
    json::object secret{{"name", binding.secret},
                        {"env", binding.env},
                        {"placeholder", binding.placeholder},
                        {"rules", to_json(binding.rules)}};
    add_slots(secret, binding.slots);
    secrets.push_back(std::move(secret));
  }
  json::array header_rules;
  for (const auto& rule : record.header_rules)
    header_rules.push_back(json::object{
        {"rule", policy::describe(rule.rules)}, {"header", rule.header}, {"secrets", to_json(rule.secrets)}});
  json::array allow = to_json(record.policy.allow).as_array();
  for (const auto& preset : record.presets) allow.push_back(to_json(policy::Entry{.preset = preset.name}));
  view["allow"] = std::move(allow);
  view["ask"] = to_json(record.policy.ask);
  view["deny"] = to_json(record.policy.deny);
  view["held"] = to_json(record.policy.held);
  view["allow_provider_tools"] = record.policy.allow_provider_tools;
  view["secrets"] = std::move(secrets);
  view["header_rules"] = std::move(header_rules);
}

json::object view_without_policy(const Api& api, const service::Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  json::value death;
  if (record.state == SandboxState::dead) {
    death = json::object{{"cause", record.cause_of_death}, {"console", to_json(record.last_console_lines)}};
  }
  json::object lifetime = to_json(record.lifetime).as_object();
  lifetime["deadline"] = time_or_null(record.lifetime.deadline);
  json::array ports;
  for (const auto& preview : record.previews) {
    const json::value url =
        api.previews ? json::value(api.previews->link_to({record.id, preview.port}, {})) : nullptr;
    ports.push_back(json::object{{"port", preview.port}, {"public", preview.public_}, {"url", url}});
  }
  return {{"id", record.id},
          {"name", to_json(record.name)},
          {"project", record.project},
          {"state", name_of(sandbox.visible_state())},
          {"pause_reason", sandbox.is_paused_for_space() ? json::value(name_of(Code::disk_full)) : nullptr},
          {"damage", to_json(record.damage)},
          {"created_at", format_time(record.created_at)},
          {"template", record.template_name},
          {"template_digest", record.template_digest},
          {"snapshot", to_json(record.snapshot)},
          {"parent", to_json(record.parent)},
          {"image_digest", "sha256:" + record.image},
          {"labels", to_json(record.labels)},
          {"env", to_json(record.env)},
          {"workdir", record.workdir},
          {"user", record.defaults.user},
          {"command", to_json(record.defaults.command())},
          {"lifetime", std::move(lifetime)},
          {"ports", std::move(ports)},
          {"cpus", record.cpus},
          {"memory_mib", record.memory_mib},
          {"disk_mib", record.disk_mib},
          {"engine", record.engine},
          {"engine_version", record.engine_version},
          {"fallback_reason", to_json(record.fallback_reason)},
          {"isolation", isolation_name(record.kvm)},
          {"started_by", name_of(record.started_by)},
          {"remove_on_disconnect", record.remove_on_disconnect},
          {"lease_ms", record.lease_ms},

          {"public_ports", record.e2b && record.e2b->public_ports},
          {"death", std::move(death)}};
}

// A key that only reads gets no guest's output, and no variable, since people put keys into those.
json::object as_seen_by(const Actor& caller, json::object view) {
  if (caller.role >= kUse) return view;
  for (auto& variable : view["env"].as_object()) variable.value() = "";
  if (json::object* death = view["death"].if_object()) (*death)["console"] = json::array();
  return view;
}

json::object listed_view(const Api& api, const service::Sandbox& sandbox) {
  json::object view = view_without_policy(api, sandbox);
  const bool omits_policy = count_rules(sandbox.record()) > kMostListedRules;
  view["policy_omitted"] = omits_policy;
  if (!omits_policy) add_policy(view, sandbox.record());
  return view;
}

// What a retry must repeat. It may hold its sandbox in another way.
std::string identity_of(const CreateBody& body) {
  json::object fields = to_json(body).as_object();
  fields.erase("lease_ms");
  fields["remove_on_disconnect"] = body.remove_on_disconnect || body.lease_ms > 0;
  return "create " + to_text(fields);
}

}  // namespace

json::object sandbox_view(const Api& api, const service::Sandbox& sandbox) {
  json::object view = view_without_policy(api, sandbox);
  add_policy(view, sandbox.record());
  return view;
}

Task<> create_sandbox(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<CreateBody>();
  if (body.image && body.template_) fail(Code::invalid_request, "give 'template' or 'image', not both");
  validate_lease(body.remove_on_disconnect, body.lease_ms);
  service::Hold imported;
  if (body.image) {
    imported = co_await exchange.while_connected(
        api.service.images().import_image(exchange.caller, {*body.image, service::Pull::missing},
                                          [](const service::Progress&) { return yield(); }));
  }
  const service::CreateSpec spec{.source = imported ? imported->name : body.template_.value_or(kBaseTemplate),
                                 .overrides = {.name = body.name,
                                               .labels = body.labels,
                                               .lifetime = body.lifetime,
                                               .policy = body.policy,
                                               .allow = body.allow,
                                               .secrets = body.secrets,
                                               .ask = body.ask,
                                               .deny = body.deny,
                                               .allow_provider_tools = body.allow_provider_tools,
                                               .remove_on_disconnect = body.remove_on_disconnect,
                                               .lease_ms = body.lease_ms},
                                 .env = body.env,
                                 .workdir = body.workdir,
                                 .cpus = body.cpus,
                                 .memory_mib = body.memory_mib,
                                 .disk_mib = body.disk_mib,
                                 .cold = body.cold};
  const auto idempotency = idempotency_of(exchange, identity_of(body));
  const auto sandbox = co_await api.service.launcher().create(exchange.caller, spec, idempotency);
  begin_lease(exchange, *sandbox, idempotency ? 2s : 0s);
  log(Level::info, "answering a create",
      {{"request_id", exchange.id()},
       {"id", sandbox->record().id},
       {"guest_ran_ms", sandbox->running_for().count()}});
  co_await exchange.reply(201, sandbox_view(api, *sandbox));
}

Task<> list_sandboxes(Api& api, Exchange& exchange) {
  service::SandboxFilter filter{.labels = labels_in_query(exchange)};
  if (const auto state = exchange.parameter("state")) {
    filter.state = from_json<SandboxState>(json::string(*state), UnknownFields::refuse, "state");
  }
  const auto listed =
      co_await api.service.sandboxes().list(exchange.caller.project, filter, page_request(exchange));
  Page<json::object> page{.next = listed.next};
  size_t bytes = 0;
  for (const auto& [sandbox, cursor] : listed.items) {
    bytes += to_text(page.items.emplace_back(as_seen_by(exchange.caller, listed_view(api, *sandbox)))).size();
    if (bytes <= kPageBytes || page.items.size() == listed.items.size()) continue;
    page.next = cursor;
    break;
  }
  co_await exchange.reply(200, page_view(page, std::identity()));
}

Task<> get_sandbox(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  const auto network = co_await sandbox->network_status();
  json::object view = as_seen_by(exchange.caller, sandbox_view(api, *sandbox));
  view["network"] = to_json(network);
  co_await exchange.reply(200, view);
}

Task<> update_sandbox(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<UpdateBody>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  exchange.call_record.detail = {{"name", to_json(body.name)},
                                 {"labels", to_json(body.labels)},
                                 {"lifetime", to_json(body.lifetime)},
                                 {"lease_ms", to_json(body.lease_ms)}};
  if (body.remove_on_disconnect == true)
    fail(Code::invalid_request, "'remove_on_disconnect' can only be turned on by the create call");
  co_await sandbox->update({body.name, body.labels, body.lifetime, body.remove_on_disconnect == false,
                            body.lease_ms, body.lease_check});
  co_await exchange.reply(200, sandbox_view(api, *sandbox));
}

Task<> remove_sandbox(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await sandbox->remove(exchange.caller);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
