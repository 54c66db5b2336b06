#include "service/tenancy/project_service.h"

#include "base/units.h"

namespace airlock::service {
namespace {

Quota changed_quota(Quota quota, const api::QuotaChange& change) {
  const auto apply = [](std::optional<uint64_t>& limit, const api::LimitChange& given) {
    if (given) limit = *given;
    if (limit > UINT32_MAX)
      fail(Code::invalid_request, "a quota can be at most {}; use null for no limit", UINT32_MAX);
  };
  apply(quota.sandboxes, change.sandboxes);
  apply(quota.cpus, change.cpus);
  apply(quota.memory_mib, change.memory_mib);
  apply(quota.disk_mib, change.disk_mib);
  return quota;
}

}  // namespace

Task<> ProjectService::record_quota(const Actor& actor, std::string action, const ProjectRecord& project) {
  const json::object detail{{"quota", to_json(project.quota)}};
  return audit_.append(project.name, {""}, actor.audit_record(AuditKind::project, std::move(action), detail));
}

Task<ProjectRecord> ProjectService::create(Actor actor, std::string name, api::QuotaChange limits) {
  const auto project =
      co_await offload_query([&] { return projects_.create(name, changed_quota({}, limits)); });
  co_await record_quota(actor, "create", project);
  co_await hosts_.announce_change();
  co_return project;
}

Task<ProjectRecord> ProjectService::change_quota(Actor actor, std::string name, api::QuotaChange limits) {
  const auto project = co_await offload_query([&] {
    return projects_.update(
        name, [&](ProjectRecord& record) { record.quota = changed_quota(record.quota, limits); });
  });
  co_await record_quota(actor, "update", project);
  co_await hosts_.announce_change();
  co_return project;
}

Task<> ProjectService::set_ceiling(Actor actor, std::optional<policy::Spec> spec) {
  co_await shield(apply_ceiling(actor, spec));
}

Task<> ProjectService::apply_ceiling(const Actor& actor, const std::optional<policy::Spec>& spec) {
  co_await offload([&] {
    std::optional<ProjectCeiling> ceiling;
    if (spec) ceiling = {*spec, policies_.ceiling_of(*spec, "project")};
    // It goes to each gateway, in one message with the sandbox's own rules.
    if (ceiling && encode(ceiling->rules).size() > 64 * kKiB)
      fail(Code::invalid_request, "a ceiling can have at most 64 KiB of rules");
    projects_.update(actor.project, [&](ProjectRecord& project) { project.ceiling = ceiling; });
  });
  co_await audit_.append(
      actor.project, {""},
      actor.audit_record(AuditKind::project, spec ? "set_ceiling" : "remove_ceiling", to_json(spec)));
  std::vector<SandboxHandle> affected;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->record().project == actor.project) affected.push_back(sandbox);
  }
  co_await finally(refresh_gateways(std::move(affected)), hosts_.wait_until_applied());
}

Task<> ProjectService::remove(std::string name) {
  co_await audit_.gather(projects_.get(name).name);
  co_await offload([&] {
    projects_.remove(name);
    // A later project of this name must not find its logs.
    audit_.set_aside(name);
  });
  co_await hosts_.wait_until_applied();
  // Other hosts may have stored more of them meanwhile.
  if (hosts_.is_cluster()) co_await offload([&] { audit_.set_aside(name); });
}

}  // namespace airlock::service
