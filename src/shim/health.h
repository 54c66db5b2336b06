// What a shim has noticed about its sandbox. It is kept here, so that a daemon which was not running at the
// time still learns of it.
#pragma once

#include "base/async/task.h"
#include "wire/shim.h"

namespace airlock::shim {

class Health {
 public:
  const wire::Health& now() const { return now_; }

  void set_paused_for_space(bool paused) {
    now_.paused_for_space = paused;
    note_change();
  }
  void set_damage(std::string cause) {
    now_.damage = std::move(cause);
    note_change();
  }
  void note_guess_at_token() {
    if (!std::exchange(now_.has_guessed_at_token, true)) note_change();
  }
  void set_tokens(wire::MeterReading reading) {
    now_.tokens = std::move(reading);
    note_change();
  }
  void count_gateway_restart() {
    ++now_.gateway_restarts;
    note_change();
  }

  Task<> wait_for_change(wire::WatchHealth request) {
    now_.gateway_restarts_reported =
        std::max(now_.gateway_restarts_reported, request.gateway_restarts_reported);
    while (now_.revision == request.known) co_await changed_.wait();
  }

 private:
  void note_change() {
    ++now_.revision;
    changed_.notify_all();
  }

  wire::Health now_{.revision = 1};
  Condition changed_;
};

}  // namespace airlock::shim
