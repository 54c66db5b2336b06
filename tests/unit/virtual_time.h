// Runs an event loop in which time passes only while nothing else can happen, and then jumps to the next
// timer.
#pragma once

#include <functional>

#include "base/async/task.h"

namespace airlock::test {

// `between_steps` is called whenever neither the loop nor any of its threads is in the middle of some work.
// With it, the two take turns.
void run_in_virtual_time(Task<> main, const std::function<void()>& between_steps = nullptr);

}  // namespace airlock::test
