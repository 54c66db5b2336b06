// The daemon's side of the named readers of commands' output, which wire::ReadOutput describes.
//
// A guest cannot tell a client that has gone from a daemon that is restarting. So it holds a reader's place
// until a daemon says that the reader has had its chance to come back. None of this wakes a guest.
#pragma once

#include <set>

#include "service/sandboxes/lifecycle.h"

namespace airlock::service {

class OutputReaders {
 public:
  explicit OutputReaders(Lifecycle& life) : life_(life) {}

  // While the guest is paused, this waits, unless the request only says that its reader is still there.
  Task<> acknowledge(wire::AcknowledgeOutput request);
  // For a reader that is known to have gone. If the guest is not running, it is released when the guest is.
  Task<> release(std::string reader);
  // Call it before a reader connects, so that no such delayed release hits it.
  void note_return(const std::string& reader) { gone_.erase(reader); }
  bool has_delayed_releases() const { return !gone_.empty(); }
  // Some reader may have lost its connection.
  void note_absence();
  // Releases each reader that has been absent for a minute. It never returns.
  Task<> release_the_absent();
  // Carries out the delayed releases. It never returns.
  Task<> release_the_gone();

 private:
  Lifecycle& life_;
  bool may_have_absent_ = false;
  std::set<std::string> gone_;
  Condition absence_noted_;
};

}  // namespace airlock::service
