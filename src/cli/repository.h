// A git repository into a sandbox. Only objects and refs cross, in either direction: never a hook, a setting
// that runs a program, or a credential.
#pragma once

#include "cli/git.h"
#include "client/client.h"

namespace airlock::cli {

inline constexpr const char* kRepositoryFolder = "/workspace";

// A --repo option.
class Repository {
 public:
  // Throws unless it has a commit.
  explicit Repository(const Path& folder);
  const Git& git() const { return git_; }

  // Its branches and tags, and its tracked files as they are now.
  void push_into(const client::Client& client, const std::string& sandbox, const std::string& owner) const;
  // Keeps what --copy has put there since from counting as the sandbox's work.
  static void note_copies(const client::Client& client, const std::string& sandbox);

 private:
  Git git_;
  std::string head_;
};

}  // namespace airlock::cli
