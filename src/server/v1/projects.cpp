#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

struct NewProjectBody {
  std::string name;
  json::value quota = json::object();
};
BOOST_DESCRIBE_STRUCT(NewProjectBody, (), (name, quota))

struct ProjectChangeBody {
  json::value quota = json::object();
};
BOOST_DESCRIBE_STRUCT(ProjectChangeBody, (), (quota))

json::object project_view(const Api& api, const ProjectRecord& project) {
  return {{"name", project.name},
          {"created_at", format_time(project.created_at)},
          {"quota", to_json(project.quota)},
          {"usage", to_json(api.service.usage_of(project.name))},
          {"ceiling", project.ceiling ? to_json(project.ceiling->spec) : nullptr}};
}

bool may_see(const Actor& actor, const std::string& project) {
  return actor.is_operator() || actor.project == project;
}

const std::string& project_in(const Exchange& exchange) { return exchange.path_parameters.at("project"); }

}  // namespace

Task<> create_project(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<NewProjectBody>();
  const auto project = co_await api.service.projects().create(exchange.caller, body.name, body.quota);
  co_await exchange.reply(201, project_view(api, project));
}

Task<> update_project(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<ProjectChangeBody>();
  const auto project =
      co_await api.service.projects().change_quota(exchange.caller, project_in(exchange), body.quota);
  co_await exchange.reply(200, project_view(api, project));
}

Task<> list_projects(Api& api, Exchange& exchange) {
  auto projects = api.service.projects().all();
  std::erase_if(projects, [&](const auto& project) { return !may_see(exchange.caller, project.name); });
  co_await exchange.reply(200, page_view(page_of(exchange, projects, &ProjectRecord::created_at),
                                         std::bind_front(project_view, std::cref(api))));
}

Task<> get_project(Api& api, Exchange& exchange) {
  if (!may_see(exchange.caller, project_in(exchange))) service::no_such_project(project_in(exchange));
  co_await exchange.reply(200, project_view(api, api.service.projects().get(project_in(exchange))));
}

Task<> remove_project(Api& api, Exchange& exchange) {
  const std::string& name = project_in(exchange);
  co_await api.service.remove_project(name);
  // Its own logs have been set aside.
  exchange.caller.project = kDefaultProject;
  exchange.call_record.detail["name"] = name;
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
