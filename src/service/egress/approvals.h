// The requests of all sandboxes that wait for a person. Their shims hold them; this keeps a copy of each
// list.
#pragma once

#include "service/events/webhooks.h"
#include "service/sandboxes/sandbox.h"

namespace airlock::service {

using wire::Approval;

struct Waiting {
  std::string sandbox;
  Approval approval;
};
BOOST_DESCRIBE_STRUCT(Waiting, (), (sandbox, approval))

// As users are shown it. All that comes from the guest is made printable.
api::Approval approval_view(const Waiting& waiting);

struct Answer {
  bool approved = false;
  // Also allows the same method and path from now on, or with `rule` all that it matches.
  bool always = false;
  std::optional<policy::Rule> rule;
  std::string reason;  // For a denial. The guest sees it.
};

class Approvals {
 public:
  Approvals(Policies& policies, AuditLogs& audit, Webhooks& webhooks)
      : policies_(policies), audit_(audit), webhooks_(webhooks) {}

  // Keeps this sandbox's list up to date. It never returns.
  Task<> watch(const SandboxHandle& sandbox);

  // Oldest first.
  std::vector<Waiting> list(const std::string& project) const;
  uint64_t revision() const { return revision_; }
  Task<> wait_for_change(uint64_t revision);

  // Throws approval_not_found.
  Task<> answer(Actor actor, std::string id, Answer answer);

 private:
  bool may_ask(const SandboxRecord& sandbox) const;
  Task<> follow(std::shared_ptr<node::Guest> guest, std::string sandbox);
  // `announced` has the ids of the requests that webhooks have been told of.
  Task<> announce_new(std::string sandbox, std::set<std::string>& announced);
  Task<> deliver(const Actor& actor, SandboxHandle sandbox, const Waiting& waiting, const Answer& answer);
  void note(const std::string& sandbox, wire::Approvals list);

  Policies& policies_;
  AuditLogs& audit_;
  Webhooks& webhooks_;
  SandboxMap sandboxes_;                          // Those whose lists are being followed.
  std::map<std::string, wire::Approvals> lists_;  // By sandbox.
  uint64_t revision_ = 0;
  Condition changed_;
};

}  // namespace airlock::service
