// Describes, lists, makes, moves and removes files, with root's powers but on behalf of an account. It
// blocks.
#pragma once

#include "guest/account.h"
#include "wire/agent.h"

namespace airlock::guest {

class Entries {
 public:
  explicit Entries(const std::string& user);

  // "~" and a relative path start at the account's home.
  Path absolute(std::string_view path) const;
  wire::Entry describe(const Path& path) const;
  // Only for a process of its own, since it changes who owns what that makes.
  void perform(const wire::ChangeEntry& request, const std::function<void(wire::Entry)>& take) const;

 private:
  void list(const Path& folder, uint32_t depth, const std::function<void(wire::Entry)>& take) const;

  Account account_;
  std::map<id_t, std::string> user_names_;
  std::map<id_t, std::string> group_names_;
};

// Throws file_not_found, or invalid_request if it is something else.
void require_folder(const Path& path);

}  // namespace airlock::guest
