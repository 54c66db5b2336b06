#include "daemon/v1/handlers.h"
#include "image/usage.h"

namespace airlock::daemon::v1 {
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

// A field that is null lifts its limit, and one that is absent stays as it is.
store::Quota changed_quota(const store::Quota& quota, const json::value& change) {
  from_json<store::Quota>(change, UnknownFields::refuse, "quota");
  json::object fields = to_json(quota).as_object();
  for (const auto& [name, value] : change.as_object()) {
    if (!value.is_null() && value.to_number<uint64_t>() > UINT32_MAX)
      fail(Code::invalid_request, "a quota can be at most {}; null is no limit", UINT32_MAX);
    fields[name] = value;
  }
  return from_json<store::Quota>(fields, UnknownFields::refuse);
}

json::object project_view(const Api& api, const store::ProjectRecord& project) {
  return {{"name", project.name},
          {"created_at", format_time(project.created_at)},
          {"quota", to_json(project.quota)},
          {"usage", to_json(api.host.quotas.usage(project.name))},
          {"ceiling", project.ceiling ? to_json(project.ceiling->spec) : nullptr}};
}

bool may_see(const sandbox::Actor& actor, const std::string& project) {
  return actor.is_operator() || actor.project == project;
}

const std::string& project_in(const Exchange& exchange) { return exchange.path_parameters.at("project"); }

Task<> note_and_reply(Api& api, Exchange& exchange, int status, const store::ProjectRecord& project) {
  co_await api.host.audit.append(
      project.name, {""},
      exchange.caller.audit_record(sandbox::AuditKind::project, status == 201 ? "create" : "update",
                                   json::object{{"quota", to_json(project.quota)}}));
  co_await exchange.reply(status, project_view(api, project));
}

}  // namespace

Task<> create_project(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<NewProjectBody>();
  const auto project =
      co_await offload([&] { return api.host.projects.create(body.name, changed_quota({}, body.quota)); });
  co_await note_and_reply(api, exchange, 201, project);
}

Task<> update_project(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<ProjectChangeBody>();
  const auto project = co_await offload([&] {
    return api.host.projects.update(project_in(exchange), [&](store::ProjectRecord& record) {
      record.quota = changed_quota(record.quota, body.quota);
    });
  });
  co_await note_and_reply(api, exchange, 200, project);
}

Task<> list_projects(Api& api, Exchange& exchange) {
  auto projects = api.host.projects.all();
  std::erase_if(projects, [&](const auto& project) { return !may_see(exchange.caller, project.name); });
  co_await exchange.reply(200, page_view(page_of(exchange, projects, &store::ProjectRecord::created_at),
                                         std::bind_front(project_view, std::cref(api))));
}

Task<> get_project(Api& api, Exchange& exchange) {
  if (!may_see(exchange.caller, project_in(exchange))) sandbox::no_such_project(project_in(exchange));
  co_await exchange.reply(200, project_view(api, api.host.projects.get(project_in(exchange))));
}

Task<> remove_project(Api& api, Exchange& exchange) {
  const std::string& name = project_in(exchange);
  co_await offload([&] {
    api.host.projects.remove(name);
    // A later project of this name must find neither its logs nor its cached steps.
    api.host.audit.set_aside(name);
    image::prune(api.host, api.service.templates(), image::Pruning::unused);
  });
  api.host.events.forget(name);
  // Its own logs have been set aside.
  exchange.caller.project = store::kDefaultProject;
  exchange.call_record.detail["name"] = name;
  co_await exchange.reply_no_content();
}

}  // namespace airlock::daemon::v1
