// A request or a tunnel, from its first verdict to its end. Every byte that leaves belongs to a Flow, which
// is judged again whenever the settings change.
#pragma once

#include "gateway/context.h"
#include "gateway/recording.h"

namespace airlock::gateway {

class Flow {
 public:
  // The request, which a tunnel lacks, and the record must outlive it. Throws if there are too many.
  Flow(Context& context, policy::Destination destination, const policy::Request* request, Recording& record);
  Flow(const Flow&) = delete;
  Flow& operator=(const Flow&) = delete;
  ~Flow();

  // Throws the refusal, if it is denied. Otherwise returns whether a person has to be asked first.
  bool needs_approval();
  // Returns once someone has approved, or the policy has stopped asking. Throws `forbidden` otherwise.
  Task<> seek_approval(wire::Question question);
  // Judge it again after this: its address is now known.
  void set_resolved_destination(policy::Destination dialled) { destination_ = std::move(dialled); }
  // From here on it is cut as soon as it is not allowed outright, or a secret of its record is withdrawn.
  // `also_require` throws if something else forbids it by then. It returns once the flow is on record.
  Task<> begin(std::function<void()> also_require = {});

  // Runs `work`, unless it comes to be forbidden first. Then it throws the refusal.
  Task<> guard(Task<> work);
  bool is_revoked() const { return revoked_.is_set(); }

  // Returns once every flow that the context's settings forbid has ended.
  static Task<> review_all(Context& context);

 private:
  void review();
  Task<> until_decided_by_policy();

  Context& context_;
  policy::Destination destination_;
  const policy::Request* request_;
  Recording& record_;
  std::list<Flow*>::iterator place_;
  bool approved_ = false;
  std::function<void()> also_require_;
  Event revoked_;
  std::string refusal_;
};

}  // namespace airlock::gateway
