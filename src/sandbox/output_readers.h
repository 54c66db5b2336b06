// The daemon's side of the named readers of commands' output, which wire::ReadOutput describes.
//
// A guest cannot tell a client that has gone from a daemon that is restarting. So it holds a reader's place
// until a daemon says that the reader has had its chance to come back. None of this wakes a guest.
#pragma once

#include "sandbox/lifecycle.h"

namespace airlock::sandbox {

class OutputReaders {
 public:
  explicit OutputReaders(Lifecycle& life) : life_(life) {}

  // While the guest is paused, this waits.
  Task<> acknowledge(wire::AcknowledgeOutput request);
  // For a reader that is known to have gone for good.
  Task<> release(std::string reader);
  // Some reader may have lost its connection.
  void note_absence();
  // Releases each reader that has been absent for a minute. It never returns.
  Task<> release_the_absent();

 private:
  Lifecycle& life_;
  bool may_have_absent_ = false;
  Condition absence_noted_;
};

}  // namespace airlock::sandbox
