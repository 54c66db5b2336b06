#include <spdlog/spdlog.h>

#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {
namespace {

struct CreateBody {
  std::string template_ = sandbox::CreateSpec().template_name;
  std::optional<std::string> name;
  StringMap labels;
  StringMap env;
  uint32_t cpus = sandbox::kDefaultSize.cpus;
  uint64_t memory_mib = sandbox::kDefaultSize.memory_mib;
  uint64_t disk_mib = sandbox::kDefaultSize.disk_mib;
  policy::Rules allow;
  std::vector<sandbox::BindingSpec> secrets;
  bool cold = false;
  bool remove_on_disconnect = false;
};
BOOST_DESCRIBE_STRUCT(CreateBody, (),
                      (template_, name, labels, env, cpus, memory_mib, disk_mib, allow, secrets, cold,
                       remove_on_disconnect))

struct UpdateBody {
  std::optional<bool> remove_on_disconnect;
};
BOOST_DESCRIBE_STRUCT(UpdateBody, (), (remove_on_disconnect))

json::object sandbox_view(const store::SandboxRecord& record) {
  json::array secrets;
  for (const auto& binding : record.bindings) {
    secrets.push_back(json::object{{"name", binding.secret},
                                   {"env", binding.env},
                                   {"placeholder", binding.placeholder},
                                   {"rules", to_json(binding.rules)},
                                   {"headers", to_json(binding.slots.headers)},
                                   {"query", to_json(binding.slots.query)}});
  }
  json::value death;
  if (record.state == store::SandboxState::dead) {
    death = json::object{{"cause", record.cause_of_death}, {"console", to_json(record.last_console_lines)}};
  }
  return {{"id", record.id},
          {"name", to_json(record.name)},
          {"state", name_of(record.state)},
          {"created_at", format_time(record.created_at)},
          {"template", record.template_name},
          {"image", "sha256:" + record.image},
          {"labels", to_json(record.labels)},
          {"env", to_json(record.env)},
          {"cpus", record.cpus},
          {"memory_mib", record.memory_mib},
          {"disk_mib", record.disk_mib},
          {"engine", record.engine},
          {"engine_version", record.engine_version},
          {"fallback_reason", to_json(record.fallback_reason)},
          {"isolation", isolation_name(record.kvm)},
          {"started_by", name_of(record.started_by)},
          {"remove_on_disconnect", record.remove_on_disconnect},
          {"allow", to_json(record.policy.allow)},
          {"secrets", std::move(secrets)},
          {"death", std::move(death)}};
}

Task<> remove_unless_kept(sandbox::Service& service, std::weak_ptr<sandbox::Sandbox> held) {
  const auto sandbox = held.lock();
  if (sandbox && sandbox->record().remove_on_disconnect) co_await service.remove(sandbox);
}

}  // namespace

Task<> create_sandbox(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<CreateBody>();
  const auto started = SteadyClock::now();
  const auto sandbox =
      co_await api.service.create(exchange.caller.project, {body.template_,
                                                            body.name,
                                                            body.labels,
                                                            body.env,
                                                            {body.cpus, body.memory_mib, body.disk_mib},
                                                            body.allow,
                                                            body.secrets,
                                                            body.cold,
                                                            body.remove_on_disconnect});
  if (body.remove_on_disconnect) {
    exchange.link().on_close.emplace_back(
        std::bind_front(remove_unless_kept, std::ref(api.service), std::weak_ptr(sandbox)));
  }
  spdlog::info("created {} in {} ms", sandbox->record().id, elapsed_since(started).count());
  co_await exchange.reply(201, sandbox_view(sandbox->record()));
}

Task<> list_sandboxes(Api& api, Exchange& exchange) {
  store::SandboxFilter filter;
  if (const auto state = exchange.parameter("state")) {
    filter.state = from_json<store::SandboxState>(json::string(*state), UnknownFields::refuse, "state");
  }
  for (const auto& [name, label] : exchange.query) {
    const auto [key, value] = cut(label, '=');
    if (name == "label") filter.labels.emplace_back(key, value);
  }
  if (filter.labels.size() > 64) fail(Code::invalid_request, "at most 64 labels can be searched for");
  co_await exchange.reply(
      200, page_view(co_await api.service.list(exchange.caller.project, filter, page_request(exchange)),
                     sandbox_view));
}

Task<> get_sandbox(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  const auto network = co_await sandbox->network_status();
  json::object view = sandbox_view(sandbox->record());
  view["network"] = to_json(network);
  co_await exchange.reply(200, view);
}

Task<> update_sandbox(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<UpdateBody>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  if (body.remove_on_disconnect == true)
    fail(Code::invalid_request, "'remove_on_disconnect' can only be turned on by the create call");
  if (body.remove_on_disconnect == false) co_await api.service.keep(sandbox);
  co_await exchange.reply(200, sandbox_view(sandbox->record()));
}

Task<> remove_sandbox(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await api.service.remove(sandbox);
  spdlog::info("removed {}", sandbox->record().id);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::daemon::v1
