// Who has signed in to the console, and with which roles. docs/formats.md has the rules for stored records.
#pragma once

#include "model/project.h"

namespace airlock {

// How a browser signed in: by a link that works once, with an API key, or through OpenID Connect.
BOOST_DEFINE_FIXED_ENUM_CLASS(SignInMethod, uint8_t, link, key, openid)

// The role `operator` holds in every project, and `project` is then only the one to start in.
struct ProjectRole {
  std::string project;
  Role role = Role::read;
  bool can_approve = false;  // Whether waiting requests may be answered.
};
BOOST_DESCRIBE_STRUCT(ProjectRole, (), (project, role, can_approve))

struct SessionRecord {
  std::string id;
  bool is_link = false;  // It gives no access itself, but can be exchanged once for a session.
  std::string hash;      // Of its secrets.
  std::string actor;
  SignInMethod method = SignInMethod::link;
  // A session of OpenID Connect has groups instead, whose roles follow the daemon's current settings.
  std::optional<ProjectRole> role;
  std::vector<std::string> groups;
  std::string issuer;  // Whose groups they are.
  std::string host;    // The Host header with which the browser signed in.
  int64_t created_at = 0;
  int64_t expires_at = 0;
  bool ends_with_daemon = false;
};
BOOST_DESCRIBE_STRUCT(SessionRecord, (),
                      (id, is_link, hash, actor, method, role, groups, issuer, host, created_at, expires_at,
                       ends_with_daemon))

// The setting that gives the members of an OpenID provider's group a role.
struct GroupRole {
  // Reads GROUP=PROJECT:ROLE[+approve] or GROUP=operator. Throws invalid_request.
  static GroupRole parse(std::string_view text);

  std::string group;
  ProjectRole role;
};

// The highest role that the groups give in each project, in the order of the settings.
std::vector<ProjectRole> roles_of_groups(const std::vector<GroupRole>& settings,
                                         const std::vector<std::string>& groups);

}  // namespace airlock
