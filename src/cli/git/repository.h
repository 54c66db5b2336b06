// A git repository into a sandbox. Only objects and refs cross, in either direction: never a hook, a setting
// that runs a program, or a credential.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli {

inline constexpr const char* kRepositoryFolder = "/workspace";

// A --repo option.
class Repository {
 public:
  explicit Repository(const Path& folder);
  const Git& git() const { return git_; }

  // Its branches and tags, its tracked files as they are now, and the same of its submodules.
  void push_into(const client::Client& client, const std::string& sandbox, const std::string& owner,
                 const Path& folder = kRepositoryFolder) const;
  // Keeps what --copy has put there since from counting as the sandbox's work.
  void note_copies(const client::Client& client, const std::string& sandbox,
                   const Path& folder = kRepositoryFolder) const;

 private:
  Git git_;
  Path path_in_parent_;  // Of a submodule.
  std::vector<Repository> submodules_;
  std::string head_;  // Empty before the first commit.
};

// Those of the user's submodules that the sandbox still has as it got them. The parent names any others.
Strings arrived_submodules(const Git& git, const client::Client& client, const std::string& sandbox,
                           const Path& folder);

// Such as " of the submodule 'lib'", for a folder of the sandbox. Empty for the repository itself.
std::string describe_place(const Path& folder);

}  // namespace airlock::cli
