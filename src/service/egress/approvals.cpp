#include "service/egress/approvals.h"

#include <algorithm>

#include "base/digest.h"

namespace airlock::service {
namespace {

constexpr size_t kMaxReasonBytes = 500;

// The question came from a gateway, so it is parsed anew.
policy::Rule standing_rule(const wire::Question& question, const std::optional<policy::Rule>& chosen) {
  const policy::Destination& destination = question.destination;
  std::optional<policy::Request> request;
  if (destination.protocol == policy::Protocol::http) {
    request = {question.method, question.tls, policy::HostName::parse(destination.host_text()),
               destination.port, policy::RequestPath::parse(cut(question.target, '?').before)};
  }
  const auto rule = chosen    ? chosen
                    : request ? policy::Rule::for_only(*request)
                              : policy::Rule::for_all_of(destination);
  if (!rule)
    fail(Code::invalid_request,
         "no rule can name just this path, so the request cannot be approved as it is: give a broader rule "
         "with --rule");
  if (!rule->grants(destination, request ? &*request : nullptr))
    fail(Code::invalid_request, "the rule '{}' does not match the request that is waiting", rule->str());
  return *rule;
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
  for (;;) {
    wire::Approvals list;
    if (!co_await try_to(
            "read the waiting requests of " + sandbox,
            store_result(guest->shim().call(wire::WatchApprovals{lists_.at(sandbox).revision}), list)))
      co_await sleep_for(1s);
    note(sandbox, std::move(list));
    // A guest can change the list as fast as it likes.
    co_await sleep_for(50ms);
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
    const policy::Spec spec{.approved = {standing_rule(question, answer.rule)}};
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
  record.host = question.destination.host_text();
  record.port = question.destination.port;
  record.method = printable(question.method.substr(0, 64));
  record.path = printable(shorten(std::string(cut(question.target, '?').before), 1024));
  co_await audit_.append(actor.project, {waiting.sandbox}, record);
  if (grant) co_await sandbox->change_policy(actor, *grant, Sandbox::Change::answer);
}

}  // namespace airlock::service
