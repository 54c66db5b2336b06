#include "service/egress/policy_service.h"

namespace airlock::service {

Task<Grant> PolicyService::resolve(Actor actor, policy::Spec spec, std::vector<HeaderRuleSpec> header_rules) {
  co_return co_await offload([&] {
    Grant grant = policies_.resolve(actor, spec);
    for (const auto& rule : header_rules) grant.header_rules.push_back(header_rules_.make(actor, rule));
    return grant;
  });
}

Task<api::Explanation> PolicyService::explain(SandboxRecord sandbox, std::string method, std::string url) {
  co_return co_await offload([&] { return service::explain(policies_, secrets_, sandbox, method, url); });
}

Task<api::SuggestedPolicy> PolicyService::suggest(std::string project, std::string sandbox_id) {
  co_await audit_.gather(project);
  co_return co_await service::suggest(audit_, secrets_, std::move(project), std::move(sandbox_id));
}

Task<PolicyRecord> PolicyService::save(Actor actor, std::string name, policy::Spec spec) {
  const PolicyRecord saved = co_await offload([&] { return policies_.save(actor.project, name, spec); });
  const json::object detail{
      {"name", saved.name}, {"updated_at", format_time(saved.updated_at)}, {"policy", to_json(saved.spec)}};
  co_await audit_.append(actor.project, {""}, actor.audit_record(AuditKind::policy, "save", detail));
  co_return saved;
}

Task<PolicyRecord> PolicyService::find(std::string project, std::string name) {
  co_return co_await offload_query([&] { return policies_.find(project, name); });
}

Task<Page<PolicyRecord>> PolicyService::list(std::string project, PageRequest page) {
  co_return co_await offload_query([&] { return policies_.list(project, page); });
}

Task<> PolicyService::remove(Actor actor, std::string name) {
  co_await offload_query([&] { policies_.remove(actor.project, name); });
  co_await audit_.append(actor.project, {""},
                         actor.audit_record(AuditKind::policy, "remove", json::object{{"name", name}}));
}

}  // namespace airlock::service
