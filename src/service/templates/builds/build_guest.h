// The sandbox that runs a stage's RUN steps. It is an ordinary one, with a policy and an audit log, and is
// made only when a step is not in the cache.
#pragma once

#include "service/templates/builds/scope.h"
#include "service/templates/images.h"

namespace airlock::service {

// The files of a stage so far, in the imager's folder.
struct StageFiles {
  Hold base;  // Null for "FROM scratch".
  wire::Stack stack;
  std::set<std::string> copied;  // The layers that only add files.
  std::string recipe;            // The same text means the same files.
};

class BuildGuest {
 public:
  // In a bind mount's layer, what is to be shown has this name.
  static constexpr const char* kBoundName = "bound";

  // All of these must outlive it.
  BuildGuest(Templates& templates, Launcher& launcher, const Imager& imager, const Actor& actor,
             const BuildSpec& spec, const ProgressSink& progress)
      : templates_(templates),
        launcher_(launcher),
        imager_(imager),
        actor_(actor),
        spec_(spec),
        progress_(progress) {}

  // Writes the step's layer under a new name, which the caller must then add to the files. Throws
  // build_failed.
  Task<> run(const StageFiles& files, const RunStep& step, std::string layer);
  // Must be awaited before it is destroyed.
  Task<> close();

 private:
  Task<> catch_up(const StageFiles& files);
  Task<> upload(const StageFiles& files);
  Task<> send_layer(std::string layer, Path folder);
  // Empty if the build lacks that secret, and the step can do without it.
  std::optional<std::string> placeholder_for(const SecretMount& secret) const;
  Task<std::vector<wire::StepMount>> prepare_mounts(const RunStep& step);
  Task<> start(TemplateRecord record, bool cold);
  Task<> execute(const RunStep& step);

  Templates& templates_;
  Launcher& launcher_;
  const Imager& imager_;
  const Actor& actor_;
  const BuildSpec& spec_;
  const ProgressSink& progress_;
  SandboxHandle sandbox_;
  size_t layers_held_ = 0;
  size_t overlays_ = 0;
};

// Holds a template with the image of these files.
Task<Hold> flatten(Templates& templates, const Imager& imager, const wire::Stack& stack,
                   TemplateRecord record);

}  // namespace airlock::service
