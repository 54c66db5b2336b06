#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

Task<api::Project> project_view(const Context& context, ProjectRecord project) {
  const Footprint used = co_await context.service.usage_of(project.name);
  co_return api::Project{project.name,
                         {project.created_at},
                         project.quota,
                         {used.sandboxes, used.cpus, used.memory_mib, used.disk_mib},
                         project.ceiling ? std::optional(project.ceiling->spec) : std::nullopt};
}

bool may_see(const Actor& actor, const std::string& project) {
  return actor.is_operator() || actor.project == project;
}

const std::string& project_in(const Exchange& exchange) { return exchange.path_parameters.at("project"); }

}  // namespace

Task<> create_project(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::CreateProject>();
  const auto project = co_await context.service.projects().create(exchange.caller, body.name, body.quota);
  co_await exchange.reply(201, to_json(co_await project_view(context, project)));
}

Task<> update_project(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::UpdateProject>();
  const auto project =
      co_await context.service.projects().change_quota(exchange.caller, project_in(exchange), body.quota);
  co_await exchange.reply(200, to_json(co_await project_view(context, project)));
}

Task<> list_projects(Context& context, Exchange& exchange) {
  auto projects = context.service.projects().all();
  std::erase_if(projects, [&](const auto& project) { return !may_see(exchange.caller, project.name); });
  const auto page = page_of(exchange, projects, &ProjectRecord::created_at);
  Page<api::Project> views{.next = page.next};
  for (const auto& project : page.items) views.items.push_back(co_await project_view(context, project));
  co_await exchange.reply(200, page_view(views, std::identity()));
}

Task<> get_project(Context& context, Exchange& exchange) {
  if (!may_see(exchange.caller, project_in(exchange))) service::no_such_project(project_in(exchange));
  co_await exchange.reply(
      200, to_json(co_await project_view(context, context.service.projects().get(project_in(exchange)))));
}

Task<> remove_project(Context& context, Exchange& exchange) {
  const std::string& name = project_in(exchange);
  co_await context.service.remove_project(name);
  // Its own logs have been set aside.
  exchange.caller.project = kDefaultProject;
  exchange.call_record.detail["name"] = name;
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
