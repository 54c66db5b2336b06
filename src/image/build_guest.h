// The sandbox that runs a stage's RUN steps. It is an ordinary one, with a policy and an audit log, and is
// made only when a step is not in the cache.
#pragma once

#include "image/images.h"
#include "image/scope.h"

namespace airlock::image {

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
  BuildGuest(sandbox::Service& service, const Imager& imager, const sandbox::Actor& actor,
             const BuildSpec& spec, const ProgressSink& progress)
      : service_(service), imager_(imager), actor_(actor), spec_(spec), progress_(progress) {}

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
  Task<> start(store::TemplateRecord record, bool cold);
  Task<> execute(const RunStep& step);

  sandbox::Service& service_;
  const Imager& imager_;
  const sandbox::Actor& actor_;
  const BuildSpec& spec_;
  const ProgressSink& progress_;
  sandbox::Service::Handle sandbox_;
  size_t layers_held_ = 0;
  size_t overlays_ = 0;
};

// Holds a template with the image of these files.
Task<Hold> flatten(sandbox::Templates& templates, const Imager& imager, const wire::Stack& stack,
                   store::TemplateRecord record);

}  // namespace airlock::image
