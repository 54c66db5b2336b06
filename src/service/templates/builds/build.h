// One build of a Dockerfile. Only the stages that its target needs are built.
#pragma once

#include "service/templates/builds/build_guest.h"

namespace airlock::service {

class Build {
 public:
  // The name of its context in the imager's folder.
  static constexpr const char* kContext = "context";

  // All of these must outlive it.
  Build(Images& images, const Imager& imager, const Actor& actor, const BuildSpec& spec,
        const ProgressSink& progress);
  Task<Hold> run();

 private:
  struct State {
    StageFiles files;
    Scope scope;
    std::vector<std::string> inherited_triggers;  // The ONBUILD instructions of what it starts from.
  };

  Task<> build_stage(size_t index);
  Task<> take_steps(size_t index, State& state, BuildGuest& guest);
  Task<> begin_stage(size_t index, std::optional<State>& state);
  // The build's own folder, if none is named.
  Task<wire::Stack> find_source(size_t index, std::optional<std::string> from);
  Task<Hold> find_image(std::string name);
  Task<StageFiles> files_of_image(std::string name);
  Task<> run_trigger(size_t index, const std::string& text, State& state, BuildGuest& guest);
  Task<> take_step(size_t index, const Instruction& instruction, State& state, BuildGuest& guest);
  Task<> run_command(size_t index, const Instruction& instruction, State& state, BuildGuest& guest);
  Task<> copy(size_t index, const Instruction& instruction, State& state);
  // Fetches the job's one source, which is a URL, and makes the job take it from there.
  Task<> download(const Instruction& instruction, const Scope& scope, wire::CopyFiles& job);
  Task<> copy_files(const Instruction& instruction, wire::CopyFiles job, State& state);
  Task<> add_layer(const Instruction& instruction, std::string work, StageFiles& files,
                   std::function<Task<std::string>()> make);
  Task<> announce(const Instruction& instruction, bool cached = false) const;
  Task<Hold> image_of(const StageFiles& files, TemplateRecord record);

  Images& images_;
  const Imager& imager_;
  const Actor& actor_;
  const BuildSpec& spec_;
  const ProgressSink& progress_;
  Scope global_scope_;
  std::map<size_t, State> built_;
  std::map<std::string, Hold> bases_;  // So that a name means one image throughout.
  std::string cache_scope_;
  std::optional<CacheMounts> cache_mounts_;
  std::vector<std::string> keys_;
  size_t cache_hits_ = 0;
};

}  // namespace airlock::service
