// Makes templates, from container images and from Dockerfiles. A call that fails or is cancelled moves no
// name, and leaves nothing but the finished steps of a build, in its cache.
#pragma once

#include "api/images.h"
#include "service/sandboxes/launcher.h"
#include "service/storage/storage.h"
#include "service/templates/build_logs.h"
#include "service/templates/builds/dockerfile.h"
#include "service/templates/skopeo.h"

namespace airlock::service {

using Hold = Templates::Hold;

struct TemplateSpec {
  std::optional<std::string> name;
  std::optional<api::Start> start;
  std::optional<uint32_t> cpus;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> disk_mib;
  std::string build_id;
};

struct ImportSpec {
  std::string source;
  api::Pull pull = api::Pull::always;
  std::optional<api::Login> login;
  TemplateSpec result;
};

struct BuildSpec {
  Dockerfile dockerfile;
  StringMap args;
  std::optional<std::string> target;
  bool no_cache = false;
  api::Pull pull = api::Pull::missing;
  std::map<std::string, api::Login> logins;  // By registry.
  SandboxOverrides network;                  // Only its policy counts.
  TemplateSpec result;
  std::map<std::string, Path> contexts;  // More tar archives, for COPY --from.
};

class Images {
 public:
  // A build's files, as a tar stream.
  using Context = vm::AsyncSource;

  Images(node::Node& node, Templates& templates, Launcher& launcher, Storage& storage, Quotas& quotas,
         const Policies& policies, BuildLogs& logs, ImageOptions options)
      : node_(node),
        templates_(templates),
        launcher_(launcher),
        storage_(storage),
        quotas_(quotas),
        policies_(policies),
        logs_(logs),
        options_(std::move(options)) {}

  Task<Hold> import_image(Actor actor, ImportSpec spec, ProgressSink progress);
  // `supervise` is given the build to await, once the whole context has come.
  Task<Hold> build(Actor actor, BuildSpec spec, Context context, ProgressSink progress,
                   std::function<Task<>(Task<>)> supervise);
  Task<> remove(Actor actor, std::string name);

  // A client's files for a later build. They count against its project's quota for as long as `room` lives.
  struct Upload {
    Path file;  // Alone in a scratch folder, which the caller removes.
    std::shared_ptr<Quotas::Claim> room;
  };
  Task<Upload> receive_upload(std::string project, vm::AsyncSource source);

 private:
  friend class Build;
  using Work = std::function<Task<>(const Imager&)>;

  // Writes a client's files for a build, and grows `room` to their size.
  Task<> receive(Path path, std::string_view what, vm::AsyncSource source, Quotas::Claim& room);
  Task<> with_imager(Work work);
  // These two keep no log. The import of a build's base image is a part of that build's log.
  Task<Hold> import_unlogged(Actor actor, ImportSpec spec, ProgressSink progress);
  Task<Hold> build_unlogged(const Actor& actor, const BuildSpec& spec, const Context& context,
                            ProgressSink progress, const std::function<Task<>(Task<>)>& supervise);
  Task<> run_import(const Actor& actor, const ImportSpec& spec, bool tags_by_digest,
                    const ProgressSink& progress, Hold& result);
  Task<> fetch(const Imager& imager, const Actor& actor, const ImportSpec& spec, const ProgressSink& progress,
               Hold& result);
  Task<> run_build(const Imager& imager, const Actor& actor, const BuildSpec& spec, const Context& context,
                   const ProgressSink& progress, const std::function<Task<>(Task<>)>& supervise,
                   Hold& result);
  Task<> check(const Actor& actor, const std::string& name, const TemplateSpec& spec);
  Task<Hold> publish(const Actor& actor, TemplateRecord record, const TemplateSpec& spec,
                     const ProgressSink& progress);

  node::Node& node_;
  Templates& templates_;
  Launcher& launcher_;
  Storage& storage_;
  Quotas& quotas_;
  const Policies& policies_;
  BuildLogs& logs_;
  ImageOptions options_;
  KeyedMutex importing_;  // By project and name.
};

// Writes a stream to a new file that a tool can read. Throws too_large past the limit.
Task<> receive_into(Path path, uint64_t max_bytes, std::string_view what, vm::AsyncSource source,
                    std::function<Task<>(size_t bytes)> before_write = {});
// Lets the imager read these layers, under their digests. Their template must be held.
Task<> link_layers(node::Node& node, LayerDigests layers, const Imager& imager);
// Holds a template with the image that the imager has made, starting from the layers `given`.
Task<Hold> draft_with_image(Templates& templates, TemplateRecord record, LayerDigests given, NewImage image);

}  // namespace airlock::service
