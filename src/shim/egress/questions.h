// The requests that wait for a person. They are kept here, and not in the gateway, so that only an answer
// from the daemon lets one out, and so that they outlast a daemon's restart.
#pragma once

#include <list>

#include "base/async/task.h"
#include "wire/shim.h"

namespace airlock::shim {

class Questions {
 public:
  // Puts it on the list at once, and returns its id. Throws if there is no room for it.
  std::string add(const wire::Ask& request, Duration timeout);
  // Returns if it is approved in time, and throws `forbidden` otherwise.
  Task<> wait_for_answer(std::string id);
  void withdraw(uint64_t call);
  // Throws approval_not_found.
  void answer(const wire::AnswerApproval& request);

  wire::Approvals list() const;
  Task<> wait_for_change(uint64_t revision);

 private:
  struct Entry {
    uint64_t call;
    wire::Approval approval;
    std::optional<bool> approved;
    std::string reason;
  };
  void note_change();

  std::list<Entry> entries_;
  uint64_t revision_ = 1;
  Condition changed_;
};

}  // namespace airlock::shim
