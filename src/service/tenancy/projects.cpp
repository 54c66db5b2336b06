#include "service/tenancy/projects.h"

#include <algorithm>

#include "base/clock.h"
#include "model/validation.h"

namespace airlock::service {

void no_such_project(std::string_view name) {
  fail(Code::project_not_found, "there is no project {}: airlock project ls shows those that exist",
       quote(name));
}

Projects::Projects(store::Catalog& catalog) : catalog_(catalog) { read_all(); }

void Projects::read_all() {
  std::map<std::string, ProjectRecord> stored;
  for (const auto& project : catalog_.all_projects()) stored[project.name] = project;
  const std::scoped_lock lock(mutex_);
  projects_ = std::move(stored);
}

void Projects::reload() {
  const std::scoped_lock change_lock(change_mutex_);
  read_all();
}

ProjectRecord Projects::get(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = projects_.find(name);
  if (found == projects_.end()) no_such_project(name);
  return found->second;
}

bool Projects::has(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  return projects_.contains(name);
}

std::vector<ProjectRecord> Projects::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<ProjectRecord> records;
  records.reserve(projects_.size());
  for (const auto& [name, project] : projects_) records.push_back(project);
  std::ranges::sort(records, {}, &ProjectRecord::created_at);
  return records;
}

ProjectRecord Projects::remember(const ProjectRecord& project) {
  const std::scoped_lock lock(mutex_);
  return projects_[project.name] = project;
}

ProjectRecord Projects::create(const std::string& name, const Quota& quota) {
  validate_name("project", name);
  const std::scoped_lock change_lock(change_mutex_);
  const auto others = all();
  if (std::ranges::count(others, name, &ProjectRecord::name) > 0)
    fail(Code::name_taken, "there is already a project named {}", quote(name));
  // No two have the same time, since it is the cursor of their list.
  const ProjectRecord project{name, std::max(now_ms(), others.back().created_at + 1), quota};
  catalog_.create_project(project);
  return remember(project);
}

ProjectRecord Projects::update(const std::string& name, const std::function<void(ProjectRecord&)>& edit) {
  const std::scoped_lock change_lock(change_mutex_);
  if (catalog_.is_shared()) read_all();
  ProjectRecord project = get(name);
  edit(project);
  catalog_.update(project);
  return remember(project);
}

void Projects::remove(const std::string& name) {
  const std::scoped_lock change_lock(change_mutex_);
  if (get(name).name == kDefaultProject) fail(Code::forbidden, "the project 'default' cannot be removed");
  catalog_.remove_project(name);
  const std::scoped_lock lock(mutex_);
  projects_.erase(name);
}

}  // namespace airlock::service
