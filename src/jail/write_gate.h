// Holds each write that a jailed program makes to one file, until its owner lets it through. It rests on
// seccomp's user notifications, so it needs nothing from the program.
//
// It is a guard against a full disk, and no security boundary: it covers the calls that the VMMs use.
#pragma once

#include <optional>

#include <sys/stat.h>

#include "base/stream.h"

namespace airlock::jail {

class WriteGate {
 public:
  struct Write {
    uint64_t id = 0;
    uint64_t bytes = 0;
    std::optional<uint64_t> given_offset;  // Empty for a write at the descriptor's position.
    pid_t thread = 0;
    int descriptor = 0;

    // Empty if the writer has gone.
    std::optional<uint64_t> offset() const;
  };

  // `listener` comes from listen_for_writes(), and `file` is our own descriptor of the file to guard.
  WriteGate(Fd listener, int file);

  // The next write to the file. Writes to other files pass at once.
  Task<Write> next();
  // A write that a signal has interrupted meanwhile comes again from next().
  void let_through(const Write& write) const;

 private:
  std::optional<Write> receive() const;
  bool is_to_file(const Write& write);

  Pollable listener_;
  struct stat file_{};
  std::optional<int> known_descriptor_;  // The program's own for the file, which a VMM keeps open.
};

}  // namespace airlock::jail
