// What keeps a temporary sandbox: clients that hold it, or that renew its lease. This is for the event loop.
#pragma once

#include "base/async/task.h"

namespace airlock::service {

class Sandbox;

class Lease {
  struct State {
    InFlightCounter holds;
    Event begun;
    Duration grace{};
  };

 public:
  // It may outlive its sandbox, and keeps nothing of it in memory.
  class Hold {
   public:
    explicit Hold(std::shared_ptr<State> state) : state_(std::move(state)), entry_(state_->holds.enter()) {}
    Hold(Hold&&) = default;
    // The default would free the state before the entry that points into it.
    Hold& operator=(Hold&& other) noexcept {
      entry_ = std::move(other.entry_);
      state_ = std::move(other.state_);
      return *this;
    }

    bool has_sandbox() const { return state_.use_count() > static_cast<long>(state_->holds.count()); }

   private:
    std::shared_ptr<State> state_;
    InFlightCounter::Entry entry_;
  };

  // The lease cannot run out before the first of these, so the time that a create takes does not count.
  // `grace` is how long a sandbox with remove_on_disconnect waits for another hold.
  Hold hold(Duration grace = {});
  void renew() { hold(state_->grace); }

  // Removes the sandbox when its lease runs out, or keeps it if its check fails. It never returns.
  Task<> enforce(Sandbox& sandbox);

 private:
  Duration time_left(const Sandbox& sandbox) const;
  Task<> expire(Sandbox& sandbox);

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace airlock::service
