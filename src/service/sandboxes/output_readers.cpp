#include "service/sandboxes/output_readers.h"

namespace airlock::service {
namespace {

constexpr Duration kLongestAbsence = 1min;
// Any further ones count as absent.
constexpr size_t kMaxGoneReaders = 256;

// An agent that is older than named readers holds no place, so its refusal is no failure.
template <class Request, class Reply = typename Request::Reply>
Task<Reply> call_if_known(std::shared_ptr<node::Guest> guest, Request request) {
  Reply reply;
  const auto error = co_await attempt(store_result(guest->agent().call(request), reply));
  if (error && error->code() != Code::invalid_request) throw Error(*error);
  co_return reply;
}

}  // namespace

Task<> OutputReaders::acknowledge(wire::AcknowledgeOutput request) {
  while (life_.visible_state() == SandboxState::paused) {
    if (request.offset == 0) co_return;
    co_await life_.wait_for_change(life_.revision());
  }
  if (const auto guest = life_.guest()) co_await call_if_known(guest, request);
}

Task<> OutputReaders::release(std::string reader) {
  const auto guest = life_.guest();
  if (!guest || life_.visible_state() != SandboxState::running) {
    if (gone_.size() < kMaxGoneReaders) gone_.insert(std::move(reader));
    co_return note_absence();
  }
  if (!co_await try_to("release a reader in " + life_.record().id,
                       with_timeout(5s, "the agent", call_if_known(guest, wire::ReleaseReaders{reader}))))
    note_absence();
}

void OutputReaders::note_absence() {
  may_have_absent_ = true;
  absence_noted_.notify_all();
}

Task<> OutputReaders::release_the_gone() {
  for (;;) {
    if (gone_.empty()) {
      co_await absence_noted_.wait();
    } else if (!life_.guest() || life_.visible_state() != SandboxState::running) {
      co_await life_.wait_for_change(life_.revision());
    } else {
      std::string reader = std::move(gone_.extract(gone_.begin()).value());
      co_await release(std::move(reader));
    }
  }
}

Task<> OutputReaders::release_the_absent() {
  for (;;) {
    while (!may_have_absent_) co_await absence_noted_.wait();
    while (life_.visible_state() != SandboxState::running) co_await life_.wait_for_change(life_.revision());
    co_await sleep_for(kLongestAbsence);
    const auto guest = life_.guest();
    if (!guest || life_.visible_state() != SandboxState::running) continue;
    may_have_absent_ = false;
    // A little less, since the guest notices a broken connection a moment after the daemon does.
    const wire::ReleaseReaders request{.absent_ms = (kLongestAbsence - 5s).count()};
    wire::AbsentReaders left;
    if (!co_await try_to("release the absent readers in " + life_.record().id,
                         store_result(call_if_known(guest, request), left)) ||
        left.count > 0)
      may_have_absent_ = true;
  }
}

}  // namespace airlock::service
