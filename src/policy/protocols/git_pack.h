// The commits that a push brings, for the person who approves it.
#pragma once

#include "policy/protocols/git.h"

namespace airlock::policy {

struct PushedCommit {
  std::string id;
  std::string author;
  std::string subject;
  std::vector<std::string> parents;  // The ids of its first eight.
};
BOOST_DESCRIBE_STRUCT(PushedCommit, (), (id, author, subject, parents))

// Up to 20, starting with the refs' new ids and going on to their parents. Each is found by the digest of
// its content, so a pack cannot pass one commit off as another. Commits that the server has already, that
// are stored as deltas, or that come after `pack_start` are missing.
std::vector<PushedCommit> read_pushed_commits(std::string_view pack_start,
                                              const std::vector<RefUpdate>& refs);

}  // namespace airlock::policy
