// Runs the host's git in one of the user's repositories, with none of its hooks.
#pragma once

#include "base/os/fd.h"
#include "cli/commands/actions.h"

namespace airlock::cli {

class Git {
 public:
  // Throws unless the folder is in a repository.
  explicit Git(const Path& folder);

  // The same repository, for commands that walk a guest's trees. A small pack can hold a tree that expands
  // without end, so their memory, output and time are bounded.
  Git with_limits() const;
  // The same repository, with an index in that file in place of the user's.
  Git with_index(const Path& file) const;

  // Returns its output without the last line break. If it fails, the error has git's words.
  std::string run(const Strings& arguments, std::string_view input = {}) const;
  // For a question whose answer may be no.
  OptionalString ask(const Strings& arguments) const;
  // For what is too large for memory. -1 is nothing.
  void pipe(const Strings& arguments, int input, int output) const;

  // The top of its working tree.
  const Path& folder() const { return folder_; }
  // The paths of those that are checked out, without their own submodules.
  Strings submodules() const;

 private:
  Path folder_;
  std::optional<Path> index_;
  bool is_limited_ = false;
};

// Splits git's output, and leaves out what is empty.
Strings words_of(std::string_view text, char separator);

// An unnamed file in the temporary folder, positioned at its start.
Fd temporary_file(std::string_view content = {});

// A remote's URL as a sandbox could use it: HTTP or HTTPS, with no user name or password. Empty for a local
// one.
OptionalString public_url(std::string_view remote);

}  // namespace airlock::cli
