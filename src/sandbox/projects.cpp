#include "sandbox/projects.h"

#include <algorithm>

#include "base/clock.h"
#include "sandbox/validation.h"

namespace airlock::sandbox {

void no_such_project(std::string_view name) {
  fail(Code::project_not_found, "there is no project {}: airlock project ls shows those that exist",
       quote(name));
}

Projects::Projects(store::Catalog& catalog) : catalog_(catalog) {
  for (const auto& project : catalog.all_projects()) projects_[project.name] = project;
}

store::ProjectRecord Projects::get(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = projects_.find(name);
  if (found == projects_.end()) no_such_project(name);
  return found->second;
}

std::vector<store::ProjectRecord> Projects::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<store::ProjectRecord> records;
  records.reserve(projects_.size());
  for (const auto& [name, project] : projects_) records.push_back(project);
  std::ranges::sort(records, {}, &store::ProjectRecord::created_at);
  return records;
}

store::ProjectRecord Projects::save(store::ProjectRecord project) {
  catalog_.save(project);
  const std::scoped_lock lock(mutex_);
  return projects_[project.name] = project;
}

store::ProjectRecord Projects::create(const std::string& name, const store::Quota& quota) {
  validate_name("project", name);
  const std::scoped_lock change_lock(change_mutex_);
  const auto others = all();
  if (std::ranges::count(others, name, &store::ProjectRecord::name) > 0)
    fail(Code::name_taken, "there is already a project named {}", quote(name));
  // No two have the same time, since it is the cursor of their list.
  return save({name, std::max(now_ms(), others.back().created_at + 1), quota});
}

store::ProjectRecord Projects::update(const std::string& name,
                                      const std::function<void(store::ProjectRecord&)>& edit) {
  const std::scoped_lock change_lock(change_mutex_);
  store::ProjectRecord project = get(name);
  edit(project);
  return save(std::move(project));
}

void Projects::remove(const std::string& name) {
  const std::scoped_lock change_lock(change_mutex_);
  if (get(name).name == store::kDefaultProject)
    fail(Code::forbidden, "the project 'default' cannot be removed");
  catalog_.remove_project(name);
  const std::scoped_lock lock(mutex_);
  projects_.erase(name);
}

}  // namespace airlock::sandbox
