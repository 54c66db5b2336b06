#include "model/session.h"

#include <algorithm>

#include "model/validation.h"

namespace airlock {

GroupRole GroupRole::parse(std::string_view text) {
  // A group's own name can have '=', as LDAP's do.
  const size_t equals = text.rfind('=');
  if (equals != std::string_view::npos && !trim(text.substr(0, equals)).empty()) {
    const std::string group(trim(text.substr(0, equals)));
    const std::string_view grant = trim(text.substr(equals + 1));
    if (grant == name_of(Role::operator_)) return {group, {kDefaultProject, Role::operator_, true}};
    const auto [project, rights] = cut(grant, ':');
    const auto [name, extra] = cut(rights.value_or(""), '+');
    for (const Role role : {Role::read, Role::use, Role::admin}) {
      if (name != name_of(role) || extra.value_or("approve") != "approve") continue;
      validate_name("project", std::string(project));
      return {group, {std::string(project), role, extra.has_value() || role == Role::admin}};
    }
  }
  fail(Code::invalid_request,
       "{} is neither GROUP=operator nor GROUP=PROJECT:ROLE, where ROLE is admin, use or read and may end in "
       "+approve",
       quote(text));
}

std::vector<ProjectRole> roles_of_groups(const std::vector<GroupRole>& settings,
                                         const std::vector<std::string>& groups) {
  std::vector<ProjectRole> roles;
  for (const auto& [group, given] : settings) {
    if (std::ranges::count(groups, group) == 0) continue;
    if (given.role == Role::operator_) return {given};
    const auto known = std::ranges::find(roles, given.project, &ProjectRole::project);
    ProjectRole& held = known != roles.end() ? *known : roles.emplace_back(given);
    held.role = std::max(held.role, given.role);
    held.can_approve = held.can_approve || given.can_approve;
  }
  return roles;
}

}  // namespace airlock
