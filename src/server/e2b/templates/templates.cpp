// The routes that build, tag and remove templates.
#include "model/validation.h"
#include "server/e2b/handlers.h"
#include "server/e2b/network.h"
#include "server/e2b/templates/recipe.h"
#include "server/e2b/templates/template_names.h"

namespace airlock::server::e2b {
namespace {

// What the SDKs start from unless they are told otherwise. Airlock's own base stands in for it.
constexpr std::string_view kTheirBaseImage = "e2bdev/base";

struct BuildRequest {
  std::string name;
  std::vector<std::string> tags;
  std::optional<uint32_t> cpuCount;
  std::optional<uint64_t> memoryMB, minFreeDiskMb;
  std::optional<std::string> alias;  // Older SDKs' name.
};
BOOST_DESCRIBE_STRUCT(BuildRequest, (), (name, tags, cpuCount, memoryMB, minFreeDiskMb, alias))

struct RegistryLogin {
  std::string type, username, password;
};
BOOST_DESCRIBE_STRUCT(RegistryLogin, (), (type, username, password))

struct BuildStart {
  std::optional<std::string> fromImage, fromTemplate, startCmd, readyCmd;
  json::value fromImageRegistry;
  bool force = false;
  std::vector<Step> steps;
};
BOOST_DESCRIBE_STRUCT(BuildStart, (),
                      (fromImage, fromTemplate, startCmd, readyCmd, fromImageRegistry, force, steps))

struct TagRequest {
  std::string target, name;
  std::vector<std::string> tags;
};
BOOST_DESCRIBE_STRUCT(TagRequest, (), (target, name, tags))

std::vector<std::string> in_bash(const std::optional<std::string>& command) {
  return command ? std::vector<std::string>{"/bin/bash", "-l", "-c", *command} : std::vector<std::string>();
}

}  // namespace

Task<> request_build(Adapter& adapter, Exchange& exchange) {
  auto body = co_await read_request<BuildRequest>(exchange);
  if (body.name.empty()) body.name = body.alias.value_or("");
  if (body.tags.empty() || body.name != untagged(body.name))
    body.tags.insert(body.tags.begin(), tag_of(body.name));
  if (body.tags.size() > 64) fail(Code::invalid_request, "a build can have at most 64 tags");
  Builds::Job job{exchange.caller, {}, {.cpus = body.cpuCount, .memory_mib = body.memoryMB}};
  // Its files are in its image, so all of its disk is free.
  if (body.minFreeDiskMb > kDefaultSize.disk_mib) job.spec.disk_mib = body.minFreeDiskMb;
  for (const auto& tag : body.tags)
    co_await adapter.service.templates().check_name(
        exchange.caller.project, job.names.emplace_back(template_name(tagged(body.name, tag))));
  job.spec.name = job.names.front();
  const json::array names{json::string(untagged(body.name))};
  co_await exchange.reply(202, json::object{{"templateID", untagged(body.name)},
                                            {"buildID", adapter.builds.add(std::move(job))},
                                            {"public", false},
                                            {"aliases", names},
                                            {"names", names},
                                            {"tags", to_json(body.tags)}});
}

Task<> locate_upload(Adapter& adapter, Exchange& exchange) {
  const std::string& hash = exchange.path_parameters.at("hash");
  if (hash.size() > 256) fail(Code::invalid_request, "the hash is too long");
  const http::Headers& headers = exchange.request().headers;
  const std::string url = fmt::format(
      "{}://{}/templates/uploads/{}",
      headers.get("X-Forwarded-Proto").value_or(exchange.connection().socket.uses_tls() ? "https" : "http"),
      headers.get("Host").value_or(""), adapter.builds.expect_upload(exchange.caller, hash));
  co_await exchange.reply(
      201, json::object{{"present", adapter.builds.find_upload(exchange.caller.project, hash).has_value()},
                        {"url", url}});
}

Task<> receive_upload(Adapter& adapter, Exchange& exchange) {
  const std::string& token = exchange.path_parameters.at("token");
  const Actor uploader = adapter.builds.uploader(token);
  if (!adapter.service.keys().is_valid(uploader.name))
    fail(Code::unauthorized, "the key that asked for this upload URL has expired or been removed");
  exchange.admit(uploader, {uploader.name});
  co_await adapter.builds.receive_upload(token, [&] { return exchange.read_body(); });
  co_await exchange.reply(200, json::object());
}

Task<> start_build(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<BuildStart>(exchange);
  const std::string& project = exchange.caller.project;
  const auto job = adapter.builds.find(project, exchange.path_parameters.at("build"));
  std::string base =
      body.fromTemplate ? without_default_tag(*body.fromTemplate) : body.fromImage.value_or("");
  if (base == kTheirBaseImage || base.empty()) base = kBaseTemplate;
  const std::string user =
      body.fromTemplate ? (co_await adapter.service.templates().get(project, base))->defaults.user : "";

  service::BuildSpec spec{
      .no_cache =
          body.force || std::ranges::any_of(body.steps, [](const Step& step) { return step.force == true; }),
      .result = job->spec};
  spec.dockerfile = dockerfile_of(base, user, body.steps, [&](const Step& step) {
    const auto file = adapter.builds.find_upload(project, step.filesHash.value_or(""));
    if (!file)
      fail(Code::invalid_request, "the files for COPY {} have not been uploaded", quote(step.args.at(0)));
    return spec.contexts.emplace(file->parent_path().filename(), *file).first->first;
  });
  if (!body.fromImageRegistry.is_null()) {
    const auto login = from_json<RegistryLogin>(body.fromImageRegistry, UnknownFields::ignore);
    if (login.type != "registry")
      unsupported("a login of the type " + quote(login.type) + ": give a user name and a password");
    spec.logins[service::Reference::parse(base).registry] = {login.username, login.password};
  }
  if (body.startCmd || body.readyCmd)
    spec.result.start = {in_bash(body.startCmd.value_or("true")), in_bash(body.readyCmd.value_or("true"))};
  spec.network.policy =
      policy_of({}, [&](const auto& rule) { return adapter.service.policies().is_possible(project, rule); });
  adapter.builds.start(job, std::move(spec));
  co_await exchange.reply(202, json::object());
}

Task<> get_build_status(Adapter& adapter, Exchange& exchange) {
  const auto job = adapter.builds.find(exchange.caller.project, exchange.path_parameters.at("build"));
  const auto unseen =
      std::span(job->log).subspan(std::min<size_t>(exchange.number("logsOffset", 0), job->log.size()));
  const auto page = unseen.first(std::min<size_t>(unseen.size(), exchange.number("limit", 1000)));
  json::object view{{"templateID", untagged(job->names.front())},
                    {"buildID", exchange.path_parameters.at("build")},
                    {"status", name_of(job->status)},
                    {"logs", json::array()},
                    {"logEntries", json::array(page.begin(), page.end())}};
  if (job->status == BuildStatus::error)
    view["reason"] = {{"message", job->failure},
                      {"step", job->step == 0 ? "base" : std::to_string(job->step)}};
  co_await exchange.reply(200, view);
}

Task<> find_alias(Adapter& adapter, Exchange& exchange) {
  const auto records = co_await all_tags_of(adapter, exchange);
  co_await exchange.reply(200,
                          json::object{{"templateID", untagged(records.front().name)}, {"public", false}});
}

// E2B counts snapshots among its templates.
Task<> remove_template(Adapter& adapter, Exchange& exchange) {
  const std::string& project = exchange.caller.project;
  const auto snapshots = co_await find_snapshots(adapter, project, exchange.path_parameters.at("template"));
  for (const auto& snapshot : snapshots)
    co_await adapter.service.snapshots().remove(project, snapshot.id, Cause::request_of(exchange.caller));
  if (!snapshots.empty()) {
    exchange.call_record.expect(adapter.service.audit(), {AuditKind::snapshot, "remove"});
    exchange.call_record.detail["snapshot"] = snapshots.back().id;
  }
  if (snapshots.empty()) {
    adapter.builds.drop_results(project, exchange.path_parameters.at("template"));
    for (const auto& record : co_await all_tags_of(adapter, exchange))
      co_await adapter.service.images().remove(exchange.caller, record.name);
  }
  co_await exchange.reply_no_content();
}

Task<> assign_tags(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<TagRequest>(exchange);
  auto source = co_await find_build(adapter, exchange.caller.project, body.target);
  if (!source)
    source =
        co_await adapter.service.templates().get(exchange.caller.project, without_default_tag(body.target));
  for (const auto& tag : body.tags)
    co_await adapter.service.templates().copy(exchange.caller, source, tagged(body.target, tag));
  co_await adapter.service.storage().sweep();
  co_await exchange.reply(201, json::object{{"tags", to_json(body.tags)}, {"buildID", build_id_of(*source)}});
}

Task<> remove_tags(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<TagRequest>(exchange);
  for (const auto& tag : body.tags)
    co_await adapter.service.images().remove(exchange.caller, tagged(body.name, tag));
  co_await exchange.reply_no_content();
}

Task<> list_tags(Adapter& adapter, Exchange& exchange) {
  json::array tags;
  for (const auto& record : co_await all_tags_of(adapter, exchange))
    tags.push_back(json::object{{"tag", tag_of(record.name)},
                                {"buildID", build_id_of(record)},
                                {"createdAt", format_time(record.created_at)}});
  co_await exchange.reply(200, tags);
}

}  // namespace airlock::server::e2b
