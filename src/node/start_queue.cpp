#include "node/start_queue.h"

#include <algorithm>

namespace airlock::node {

Task<> StartQueue::run(std::string group, Task<> start) {
  Ticket ticket;
  auto place = std::ranges::find(groups_, group, &Group::name);
  if (place == groups_.end()) place = groups_.insert(place, {std::move(group)});
  place->waiting.push_back(&ticket);
  const ScopeExit leave([&] {
    if (ticket.admitted.is_set()) return end_turn(ticket);
    std::erase(place->waiting, &ticket);
    if (place->waiting.empty()) groups_.erase(place);
  });
  admit_next();
  co_await ticket.admitted.wait();
  co_await race_with_head_start(kLongestTurn, std::move(start), go_on_without_turn(ticket));
}

void StartQueue::admit_next() {
  for (; free_turns_ > 0 && !groups_.empty(); --free_turns_) {
    std::deque<Ticket*>& waiting = groups_.front().waiting;
    waiting.front()->admitted.set();
    waiting.pop_front();
    if (waiting.empty()) {
      groups_.pop_front();
    } else {
      groups_.splice(groups_.end(), groups_, groups_.begin());
    }
  }
}

void StartQueue::end_turn(Ticket& ticket) {
  if (std::exchange(ticket.has_ended_turn, true)) return;
  ++free_turns_;
  admit_next();
}

Task<> StartQueue::go_on_without_turn(Ticket& ticket) {
  end_turn(ticket);
  co_await wait_forever();
}

}  // namespace airlock::node
