// The sandbox that runs a stage's RUN steps. It is an ordinary one, with a policy and an audit log, and is
// made only when a step is not in the cache.
#pragma once

#include "service/templates/builds/build_cache.h"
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
             const BuildSpec& spec, const ProgressSink& progress, CacheMounts& cache_mounts)
      : templates_(templates),
        launcher_(launcher),
        imager_(imager),
        actor_(actor),
        spec_(spec),
        progress_(progress),
        cache_mounts_(cache_mounts) {}

  // Writes the step's layer under a new name, which the caller must then add to the files. Throws
  // build_failed.
  Task<> run(const StageFiles& files, const RunStep& step, std::string layer);
  // Keeps what the steps so far have left in their cache mounts. A failure is only reported.
  Task<> save_cache_mounts();
  // Must be awaited before it is destroyed.
  Task<> close();

 private:
  Task<> catch_up(const StageFiles& files);
  Task<> upload(const StageFiles& files);
  Task<> send_layer(std::string layer, Path folder);
  // Empty if the build lacks that secret, and the step can do without it.
  std::optional<std::string> placeholder_for(const SecretMount& secret) const;
  Task<std::vector<wire::StepMount>> prepare_mounts(const RunStep& step);
  Task<> load_cache_mount(std::string key);
  Task<> save_cache_mount(std::string key);
  Task<> receive_layer(wire::ReadLayer request, std::string_view what, std::string layer);
  Task<> start(TemplateRecord record, bool cold);
  Task<> execute(const RunStep& step);

  Templates& templates_;
  Launcher& launcher_;
  const Imager& imager_;
  const Actor& actor_;
  const BuildSpec& spec_;
  const ProgressSink& progress_;
  CacheMounts& cache_mounts_;
  SandboxHandle sandbox_;
  std::optional<Lease::Hold> hold_;
  std::set<std::string> loaded_caches_;  // The keys of the cache mounts that this guest has.
  size_t layers_held_ = 0;
  size_t overlays_ = 0;
};

// How many of a template's layers come from 'base' or from an import, and not from a build.
size_t count_public_layers(const TemplateRecord& record);
// Holds a template with the image of these files: the layers of their base, and one for all their steps.
Task<Hold> merge_layers(Templates& templates, const Imager& imager, const StageFiles& files,
                        TemplateRecord record);

}  // namespace airlock::service
