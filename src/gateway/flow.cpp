#include "gateway/flow.h"

#include <algorithm>

namespace airlock::gateway {
Flow::Flow(Context& context, policy::Destination destination, const policy::Request* request,
           Recording& record)
    : context_(context), destination_(std::move(destination)), request_(request), record_(record) {
  if (context.flows.size() >= wire::kMaxFlows)
    fail(Code::insufficient_resources, "the sandbox has {} requests and tunnels under way already",
         wire::kMaxFlows);
  place_ = context.flows.insert(context.flows.end(), this);
}

Flow::~Flow() {
  context_.flows.erase(place_);
  context_.flow_ended.notify_all();
}

bool Flow::needs_approval() {
  const policy::Verdict verdict = context_.rulebook.judge(destination_, request_);
  if (verdict.is_denied()) {
    if (!record_->forwarded) record_->rule = verdict.rule;
    throw Error(Code::forbidden, verdict.reason);
  }
  record_->rule = verdict.rule;
  if (verdict.decision == policy::Decision::ask && !approved_) return true;
  record_->verdict = AuditVerdict::allowed;
  return false;
}

Task<> Flow::until_decided_by_policy() {
  while (needs_approval()) co_await context_.reconfigured.wait();
}

Task<> Flow::seek_approval(wire::Question question) {
  question.destination = destination_;
  question.rule = record_->rule;
  // The shim times each question. This is for one that waits for its turn to be asked.
  const Duration timeout = 2 * Duration(context_.rulebook.policy.ask_timeout_ms);
  bool answered = false;
  const bool in_time = co_await race(
      store_result(
          race(context_.uplink.ask(std::move(question), record_->approval), until_decided_by_policy()),
          answered),
      sleep_for(timeout));
  if (!in_time) fail(Code::forbidden, "it needs an approval, and too many others were waiting for one");
  approved_ = answered;
}

Task<> Flow::begin(std::function<void()> also_require) {
  also_require_ = std::move(also_require);
  return record_.note_forwarded();
}

Task<> Flow::guard(Task<> work) {
  if (!co_await revoked_.unless_set(std::move(work))) throw Error(Code::forbidden, refusal_);
}

void Flow::review() {
  try {
    if (needs_approval() && record_->forwarded) fail(Code::forbidden, "it now needs an approval");
    if (!record_->forwarded) return;
    if (also_require_) also_require_();
    for (const auto& name : record_->secrets) {
      const auto still_applies = [&](const policy::Credential& credential) {
        const auto grants = [&](const policy::Rule& rule) { return rule.grants(destination_); };
        return credential.name == name &&
               (request_ != nullptr ? policy::applies_to(credential, *request_)
                                    : std::ranges::any_of(credential.rules, grants));
      };
      if (std::ranges::none_of(context_.keyring.credentials(), still_applies))
        fail(Code::forbidden, "the secret {} was withdrawn", name);
    }
  } catch (const Error& error) {
    refusal_ = std::string("the policy changed: ") + error.what();
    revoked_.set();
  }
}

Task<> Flow::review_all(Context& context) {
  for (Flow* flow : context.flows) flow->review();
  context.reconfigured.notify_all();
  while (std::ranges::any_of(context.flows, &Flow::is_revoked)) co_await context.flow_ended.wait();
}

}  // namespace airlock::gateway
