// What builds and imports of templates have reported, kept for whoever did not watch them. A log is sealed,
// since a build can print its arguments.
#pragma once

#include "model/actor.h"
#include "service/templates/templates.h"

namespace airlock::service {

struct Progress {
  enum Kind : uint8_t { status, step, output };
  Kind kind = status;
  std::string text;  // A step's is its instruction. Output is a guest's own bytes.
  size_t line = 0;
  bool cached = false;
};
using ProgressSink = std::function<Task<>(Progress)>;

class BuildLogs {
 public:
  using Work = std::function<Task<Templates::Hold>(ProgressSink)>;
  // An import that is only asked for in case the image is missing gets a log only once it fetches something.
  enum class Keep : uint8_t { always, unless_cached };

  BuildLogs(store::Catalog& catalog, const store::Vault& vault) : catalog_(catalog), vault_(vault) {}

  // Runs `work`, passes on its progress, and stores the log however the work ends.
  Task<Templates::Hold> record(BuildRecord build, Keep keep, ProgressSink progress, Work work);
  // Oldest first.
  Task<Page<BuildRecord>> list(std::string project, PageRequest page);
  // With its log. Throws build_not_found.
  Task<std::pair<BuildRecord, std::string>> get(std::string project, std::string id);

 private:
  struct Transcript;
  Task<> store(Transcript& transcript);

  store::Catalog& catalog_;
  const store::Vault& vault_;
};

}  // namespace airlock::service
