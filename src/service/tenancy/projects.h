// The projects, with their quotas and ceilings. The catalog has them, and this keeps a copy that can be read
// at once, from any thread. The changes block.
#pragma once

#include <mutex>

#include "store/catalog/catalog.h"

namespace airlock::service {

class Projects {
 public:
  explicit Projects(store::Catalog& catalog);

  // Throws project_not_found.
  ProjectRecord get(const std::string& name) const;
  bool has(const std::string& name) const;
  // Oldest first.
  std::vector<ProjectRecord> all() const;

  ProjectRecord create(const std::string& name, const Quota& quota);
  ProjectRecord update(const std::string& name, const std::function<void(ProjectRecord&)>& edit);
  // Takes up what other hosts have changed.
  void reload();
  // Only one that has nothing.
  void remove(const std::string& name);

 private:
  void read_all();
  ProjectRecord remember(const ProjectRecord& project);

  store::Catalog& catalog_;
  std::mutex change_mutex_;  // Held while the disk is written, which must not hold up a reader.
  mutable std::mutex mutex_;
  std::map<std::string, ProjectRecord> projects_;
};

[[noreturn]] void no_such_project(std::string_view name);

}  // namespace airlock::service
