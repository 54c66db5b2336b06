// Fetches container images with skopeo.
//
// For the operator it reaches a registry as any program of theirs would, with the host's logins, mirrors and
// resolver. For an API key it runs in a jail that has none of those, and whose only way out dials as a
// sandbox's does. It reads a path of the host in a jail with no network.
#pragma once

#include "api/images.h"
#include "node/node.h"
#include "service/egress/policies.h"
#include "service/templates/jailed.h"
#include "service/templates/source.h"

namespace airlock::service {

// The operator's choices.
struct ImageOptions {
  uint64_t max_bytes = uint64_t{32} << 30;
  StringMap proxy_env;  // What the daemon's flags say of a proxy, as variables.
};

class Skopeo {
 public:
  // `folder` is a new one, for its own files.
  Skopeo(node::Node& node, const Policies& policies, Path folder, Source source, Actor actor,
         std::optional<api::Login> login, ImageOptions options);

  // That of the manifest, or the list of them, that the source names now.
  Task<std::string> find_digest();
  // The configuration of the image that has that digest, as its source has it.
  Task<std::string> read_configuration(std::string digest);
  // Fills a new folder with that image, as an OCI layout. The blobs that have these SHA-256s are not fetched,
  // and are empty files there.
  Task<> copy(std::string digest, Path into, std::vector<std::string> unwanted_blobs);

 private:
  bool is_jailed() const { return !source_.reference || !actor_.is_on_host(); }
  void prepare();
  Task<std::string> inspect(std::vector<std::string> arguments);
  Task<> undo_gzip();
  std::string locator(const std::string& digest) const;
  wire::RunTool command(const std::string& verb) const;
  wire::ToolNetwork network() const;
  Task<> run(wire::RunTool tool, int output);
  Task<ToolResult> run_unjailed(const wire::RunTool& tool, int output) const;
  [[noreturn]] void explain(const ToolResult& result) const;

  node::Node& node_;
  const Policies& policies_;
  Path folder_;
  Source source_;
  Actor actor_;
  std::optional<api::Login> login_;
  ImageOptions options_;
  Path readable_;                       // The source's path, or a copy that is not compressed.
  std::optional<uint32_t> reader_uid_;  // The owner of `readable_`, unless that is a copy which all may read.
  Path program_;
  bool has_signature_policy_ = false;
  std::vector<wire::ToolMount> host_settings_;
};

}  // namespace airlock::service
