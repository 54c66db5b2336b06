#include "service/egress/approvals.h"

#include <algorithm>

#include "base/digest.h"

namespace airlock::service {
namespace {

constexpr size_t kMaxReasonBytes = 500;

// The question came from a gateway, so it is parsed anew. A tunnel has no request.
std::optional<policy::Request> request_in(const wire::Question& question) {
  const policy::Destination& destination = question.destination;
  if (destination.protocol != policy::Protocol::http) return std::nullopt;
  const auto [path, query] = cut(question.target, '?');
  policy::Request request{question.method,
                          question.tls,
                          policy::HostName::parse(destination.host_text()),
                          destination.port,
                          policy::RequestPath::parse(path),
                          std::optional<std::string>(query)};
  request.git = policy::GitRequest::recognise(request.method, request.path, request.query,
                                              policy::git_content_type(request.path));
  if (request.git) request.git->refs = question.refs;
  return request;
}

policy::Rules standing_rules(const wire::Question& question, const std::optional<policy::Rule>& chosen,
                             bool asks_about_git) {
  const auto request = request_in(question);
  if (chosen && !chosen->grants(question.destination, request ? &*request : nullptr))
    fail(Code::invalid_request, "the rule '{}' does not match the request that is waiting", chosen->str());
  if (chosen || !request) return {chosen.value_or(policy::Rule::for_all_of(question.destination))};

  // A rule for a push's method and path would release every ref from the rules about git.
  const bool is_about_git =
      request->git &&
      (request->git->has_commands ? asks_about_git
                                  : !request->git->is_push && question.rule.starts_with("GIT-"));
  policy::Rules rules;
  const auto add_rule_for = [&](const policy::Request& part) {
    const auto rule = is_about_git ? policy::Rule::for_git(part) : policy::Rule::for_only(part);
    if (rule) policy::add_rules(rules, {*rule});
    return rule.has_value();
  };
  if ((is_about_git && request->git->is_push && question.refs.empty()) ||
      !policy::holds_for_each_ref(*request, add_rule_for))
    fail(
        Code::invalid_request,
        "no rule can name just this request, so it cannot be approved for good as it is: give a broader rule "
        "with --rule");
  return rules;
}

bool asks_about_git(const policy::Policy& policy, const std::vector<policy::Ceiling>& ceilings) {
  const auto has_git_rule = [](const policy::Rules& rules) {
    return std::ranges::any_of(rules, &policy::Rule::is_git);
  };
  return has_git_rule(policy.ask) || has_git_rule(policy.held) ||
         std::ranges::any_of(ceilings, has_git_rule, &policy::Ceiling::ask);
}

}  // namespace

bool Approvals::may_ask(const SandboxRecord& sandbox) const {
  return !sandbox.policy.ask.empty() || !sandbox.policy.held.empty() ||
         std::ranges::any_of(policies_.ceilings(sandbox.project),
                             [](const auto& ceiling) { return !ceiling.ask.empty(); });
}

Task<> Approvals::watch(const SandboxHandle& sandbox) {
  for (;;) {
    const auto guest = sandbox->life().guest();
    if (!guest || !may_ask(sandbox->record())) {
      co_await sandbox->life().wait_for_change(sandbox->life().revision());
      continue;
    }
    sandboxes_[sandbox->record().id] = sandbox;
    const ScopeExit forget([&] {
      note(sandbox->record().id, {.revision = UINT64_MAX});
      lists_.erase(sandbox->record().id);
      sandboxes_.erase(sandbox->record().id);
    });
    co_await race(follow(guest, sandbox->record().id), sandbox->life().wait_until_replaced(guest));
  }
}

Task<> Approvals::follow(std::shared_ptr<node::Guest> guest, std::string sandbox) {
  lists_[sandbox] = {};
  for (std::set<std::string> announced;;) {
    wire::Approvals list;
    if (!co_await try_to(
            "read the waiting requests of " + sandbox,
            store_result(guest->shim().call(wire::WatchApprovals{lists_.at(sandbox).revision}), list)))
      co_await sleep_for(1s);
    note(sandbox, std::move(list));
    while (!co_await try_to("tell webhooks of the waiting requests of " + sandbox,
                            announce_new(sandbox, announced)))
      co_await sleep_for(1s);
    // A guest can change the list as fast as it likes.
    co_await sleep_for(50ms);
  }
}

Task<> Approvals::announce_new(std::string sandbox, std::set<std::string>& announced) {
  const auto waiting = lists_.at(sandbox).items;
  std::erase_if(announced,
                [&](const auto& id) { return std::ranges::count(waiting, id, &Approval::id) == 0; });
  for (const Approval& approval : waiting) {
    if (announced.contains(approval.id)) continue;
    co_await webhooks_.announce_waiting(sandboxes_.at(sandbox)->record(), approval_view({sandbox, approval}));
    announced.insert(approval.id);
  }
}

void Approvals::note(const std::string& sandbox, wire::Approvals list) {
  const auto known = lists_.find(sandbox);
  if (known == lists_.end() || list.revision <= known->second.revision) return;
  known->second = std::move(list);
  ++revision_;
  changed_.notify_all();
}

Task<> Approvals::wait_for_change(uint64_t revision) {
  while (revision_ == revision) co_await changed_.wait();
}

std::vector<Waiting> Approvals::list(const std::string& project) const {
  std::vector<Waiting> all;
  for (const auto& [id, list] : lists_) {
    if (sandboxes_.at(id)->record().project != project) continue;
    for (const auto& approval : list.items) all.push_back({id, approval});
  }
  std::ranges::sort(all, {}, [](const Waiting& waiting) { return waiting.approval.asked_at; });
  return all;
}

Task<> Approvals::answer(Actor actor, std::string id, Answer answer) {
  if (answer.reason.size() > kMaxReasonBytes || has_control(answer.reason))
    fail(Code::invalid_request, "a reason is one line of at most {} bytes", kMaxReasonBytes);
  const auto all = list(actor.project);
  const auto found = std::ranges::find(all, id, [](const Waiting& waiting) { return waiting.approval.id; });
  if (found == all.end())
    fail(Code::approval_not_found,
         "no request {} is waiting: airlock approvals lists the requests that await approval", quote(id));
  co_await shield(deliver(actor, sandboxes_.at(found->sandbox), *found, answer));
}

Task<> Approvals::deliver(const Actor& actor, SandboxHandle sandbox, const Waiting& waiting,
                          const Answer& answer) {
  const auto guest = sandbox->life().guest();
  const auto& [id, asked_at, expires_at, question] = waiting.approval;
  if (!guest) fail(Code::approval_not_found, "request {} is no longer waiting", id);
  // First, so that a rule which is refused leaves the request waiting.
  std::optional<Grant> grant;
  if (answer.always) {
    const policy::Spec spec{.approved = standing_rules(
                                question, answer.rule,
                                asks_about_git(sandbox->record().policy, policies_.ceilings(actor.project)))};
    grant = co_await offload([&] { return policies_.resolve(actor, spec); });
  }
  auto list = co_await guest->shim().call(wire::AnswerApproval{id, answer.approved, answer.reason});
  if (sandbox->life().guest() == guest) note(waiting.sandbox, std::move(list));

  // Like a request's own record it has no query, headers or body, which may be private. The digest of what
  // was shown lets whoever has those prove that they are the same.
  const json::object detail{{"always", grant ? to_json(grant->spec.approved.front()) : nullptr},
                            {"body_sha256", sha256(from_base64(question.body_base64).value_or(""))},
                            {"body_complete", question.body_complete}};
  AuditRecord record = actor.audit_record(AuditKind::approval, answer.approved ? "approve" : "deny", detail);
  record.reason = answer.reason;
  record.tls = question.tls;
  record.rule = printable(question.rule.substr(0, 1024));
  for (const auto& name : question.secrets) record.secrets.push_back(printable(name.substr(0, 128)));
  if (!answer.approved) record.verdict = AuditVerdict::denied;
  record.approval = id;
  for (const auto& [ref, old_id, new_id] :
       std::span(question.refs).first(std::min(question.refs.size(), wire::kMaxRecordedRefs))) {
    if (!record.refs) record.refs.emplace();
    record.refs->push_back(
        {printable(shorten(ref, 256)), printable(shorten(old_id, 64)), printable(shorten(new_id, 64))});
  }
  record.host = question.destination.host_text();
  record.port = question.destination.port;
  record.method = printable(question.method.substr(0, 64));
  record.path = printable(shorten(std::string(cut(question.target, '?').before), 1024));
  co_await audit_.append(actor.project, {waiting.sandbox}, record);
  if (grant) co_await sandbox->change_policy(actor, *grant, Sandbox::Change::answer);
}

}  // namespace airlock::service
