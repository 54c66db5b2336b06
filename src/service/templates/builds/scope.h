// What the instructions of a stage have set so far, and what each further one means under that. There is no
// I/O here, and mistakes are thrown as invalid_request.
#pragma once

#include "model/template.h"
#include "service/templates/builds/dockerfile.h"
#include "wire/agent.h"
#include "wire/imager.h"

namespace airlock::service {

struct Mount {
  std::string type;  // "bind", "cache" or "tmpfs".
  std::string target;
  // Of a bind: what it shows.
  std::optional<std::string> from;
  std::string source;
  std::string id;  // Of a cache. Mounts with the same id have the same content.
  // The build fills these in: a bind's fingerprint and the layer that holds it, or a cache's key.
  std::string fingerprint;
  std::string layer;
  std::string cache_key;
};
// Its layer's name is new each time, and so no part of a cache key.
BOOST_DESCRIBE_STRUCT(Mount, (), (type, target, fingerprint))

// It holds the placeholder of one of the build's secrets. Without that secret it is left out.
struct SecretMount {
  std::string id;
  std::string target;  // Empty if it is only a variable.
  std::string env;
  bool required = false;
  uint32_t mode = 0400;
  std::string owner;
};
BOOST_DESCRIBE_STRUCT(SecretMount, (), (id, target, env, required, mode, owner))

struct RunStep {
  std::vector<std::string> argv;
  StringMap env;
  std::string workdir;
  std::string user;
  std::string script;  // If there is one, argv names the place to put it.
  std::vector<Mount> mounts;
  std::vector<SecretMount> secrets;
  bool without_network = false;
  std::string name = "RUN";  // For its error.
};
BOOST_DESCRIBE_STRUCT(RunStep, (), (argv, env, workdir, user, script, mounts, secrets, without_network))

class Scope {
 public:
  // The one before the first FROM. `given` are the values that the build was asked for.
  Scope(const Dockerfile& file, StringMap given);
  // That of a stage which starts from an image, or from a stage with this scope.
  Scope starting_from(const TemplateRecord& base) const;
  Scope continued() const;

  std::string expand(std::string_view word) const { return lexicon_.expand(word, variables_); }
  // For ENV, ARG, WORKDIR, USER, SHELL, CMD, ENTRYPOINT and ONBUILD. It passes over all others.
  void apply(const Instruction& instruction);
  RunStep run_step(const Instruction& instruction) const;
  // For COPY and ADD, and for WORKDIR once that has been applied. The stacks are left to the caller.
  wire::CopyFiles copy_step(const Instruction& instruction) const;

  const ImageDefaults& defaults() const { return defaults_; }
  const std::vector<std::string>& shell() const { return shell_; }
  const std::vector<std::string>& triggers() const { return triggers_; }

 private:
  void add_mount(RunStep& step, std::string_view option) const;
  SecretMount secret_mount(StringMap fields) const;
  std::string absolute(const std::string& path) const;
  std::vector<std::string> in_shell(std::string command) const;
  void set_env(const std::string& arguments);
  void declare_args(const std::string& arguments);

  Lexicon lexicon_;
  StringMap given_;
  StringMap global_args_;
  StringMap variables_;  // From ENV and ARG alike: the later one wins.
  ImageDefaults defaults_;
  std::vector<std::string> shell_;
  std::vector<std::string> triggers_;
  bool has_own_cmd_ = false;
};

}  // namespace airlock::service
