// Lets only a few guests start at a time. Starts that shared the CPUs evenly would all end together, as late
// as the last one; in order, the first are ready at once.
#pragma once

#include <deque>
#include <list>

#include "base/async/task.h"

namespace airlock::node {

class StartQueue {
 public:
  // A start that takes longer goes on, but no longer holds up the others: its guest may never answer.
  static constexpr Duration kLongestTurn = 3s;

  explicit StartQueue(size_t at_once) : free_turns_(at_once) {}

  // Runs `start` after the earlier ones of its group. The groups that are waiting take turns.
  Task<> run(std::string group, Task<> start);

 private:
  struct Ticket {
    Event admitted;
    bool has_ended_turn = false;
  };
  struct Group {
    std::string name;
    std::deque<Ticket*> waiting;
  };

  void admit_next();
  void end_turn(Ticket& ticket);
  Task<> go_on_without_turn(Ticket& ticket);

  size_t free_turns_;
  std::list<Group> groups_;  // The first has the next turn.
};

}  // namespace airlock::node
