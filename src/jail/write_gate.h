// Holds each write that a jailed program makes to certain files, until its owner lets it through. It rests on
// seccomp's user notifications, so it needs nothing from the program.
//
// It is a guard against a full disk, and no security boundary: it covers the calls that the VMMs use.
// A process can have only one listener, so this also answers for the remaps that listen_for_writes() can
// hold.
#pragma once

#include <optional>
#include <set>

#include <sys/stat.h>

#include "base/async/stream.h"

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

  // `listener` comes from listen_for_writes(), and `files` are our own descriptors of the files to guard.
  // Remaps are refused once the program has mapped `never_remap`. Before that they are its dynamic linker's.
  WriteGate(Fd listener, const std::vector<Fd>& files, std::optional<std::string> never_remap);

  // The next write to one of the files. Writes to other files pass at once.
  Task<Write> next();
  // A write that a signal has interrupted meanwhile comes again from next().
  void let_through(const Write& write) const;

 private:
  std::optional<Write> receive();
  void answer_remap(uint64_t id, pid_t thread);
  bool is_to_guarded_file(const Write& write);

  Pollable listener_;
  std::set<std::pair<dev_t, ino_t>> files_;
  uint64_t largest_size_ = 0;
  std::optional<std::string> never_remap_;
  bool refuses_remaps_ = false;
  std::set<int> known_descriptors_;  // The program's own for the files, which a VMM keeps open.
};

// Reads a pipe to its end, for a jail that has no WriteGate yet. Its calls pass meanwhile, since the dynamic
// linker of the program that is to write to the pipe makes remaps. Blocks.
std::string read_while_letting_through(int pipe, int listener);

}  // namespace airlock::jail
