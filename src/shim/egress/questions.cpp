#include "shim/egress/questions.h"

#include <algorithm>

#include "base/random.h"

namespace airlock::shim {

std::string Questions::add(const wire::Ask& request, Duration timeout) {
  // All of them must fit in one message to the daemon.
  if (list().items.size() >= wire::kMaxQuestions ||
      encode(request.question).size() > 8 * wire::kMaxShownBytes)
    fail(Code::forbidden, "it needs an approval, and there is no room to ask for one");
  entries_.push_back(
      {request.id, {random_id("req"), now_ms(), now_ms() + timeout.count(), request.question}});
  note_change();
  return entries_.back().approval.id;
}

Task<> Questions::wait_for_answer(std::string id) {
  const auto entry = std::ranges::find(entries_, id, [](const Entry& any) { return any.approval.id; });
  const ScopeExit forget([&] {
    entries_.erase(entry);
    note_change();
  });
  const auto deadline = SteadyClock::now() + Duration(entry->approval.expires_at - entry->approval.asked_at);
  while (!entry->approved.has_value()) {
    if (elapsed_since(deadline) >= 0ms)
      fail(Code::forbidden, "it needs an approval, and nobody answered in time");
    co_await race(wait_for_change(revision_), sleep_for(1ms - elapsed_since(deadline)));
  }
  if (!*entry->approved)
    fail(Code::forbidden, "it needs an approval, which was refused{}{}", entry->reason.empty() ? "" : ": ",
         entry->reason);
}

void Questions::withdraw(uint64_t call) {
  for (Entry& entry : entries_) {
    if (entry.call == call) entry.approved = false;
  }
  note_change();
}

void Questions::answer(const wire::AnswerApproval& request) {
  const auto entry = std::ranges::find_if(
      entries_, [&](const Entry& any) { return any.approval.id == request.id && !any.approved.has_value(); });
  if (entry == entries_.end()) fail(Code::approval_not_found, "request {} is no longer waiting", request.id);
  entry->approved = request.approved;
  entry->reason = request.reason;
  note_change();
}

wire::Approvals Questions::list() const {
  wire::Approvals waiting{revision_};
  for (const Entry& entry : entries_) {
    if (!entry.approved.has_value()) waiting.items.push_back(entry.approval);
  }
  return waiting;
}

void Questions::note_change() {
  ++revision_;
  changed_.notify_all();
}

Task<> Questions::wait_for_change(uint64_t revision) {
  while (revision_ == revision) co_await changed_.wait();
}

}  // namespace airlock::shim
