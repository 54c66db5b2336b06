// A stored template. docs/formats.md has the rules for stored records.
#pragma once

#include "model/image.h"
#include "model/size.h"

namespace airlock {

inline constexpr const char* kBaseTemplate = "base";

// What an image says of the commands that run in it.
struct ImageDefaults {
  StringMap env;
  std::string user;     // Empty for root.
  std::string workdir;  // Empty for the user's home.
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;

  std::vector<std::string> command() const {
    std::vector<std::string> argv = entrypoint;
    argv.insert(argv.end(), cmd.begin(), cmd.end());
    return argv;
  }
};
BOOST_DESCRIBE_STRUCT(ImageDefaults, (), (env, user, workdir, entrypoint, cmd))

// What makes a template warm. With neither check, it is ready when the command has ended.
struct WarmStart {
  std::vector<std::string> argv;
  std::vector<std::string> ready_argv;
  std::optional<uint16_t> ready_port;
  int64_t timeout_ms = int64_t{5} * 60 * 1000;
};
BOOST_DESCRIBE_STRUCT(WarmStart, (), (argv, ready_argv, ready_port, timeout_ms))

// The layers of the container image that a template was imported from. A later import into the same project
// looks here for layers that it need not fetch.
struct SourceLayers {
  std::vector<std::string> diff_ids;  // The digests of their content, as the image's configuration has them.
  std::vector<std::string> blobs;     // The SHA-256 of each as it was downloaded.
  // For each of the template's own layers: how many of the source's it stands for, with those beneath it. A
  // top layer that the source did not have has no entry.
  std::vector<size_t> ends;
};
BOOST_DESCRIBE_STRUCT(SourceLayers, (), (diff_ids, blobs, ends))

struct TemplateRecord {
  std::string project;
  std::string name;
  std::string image;  // The SHA-256 of its bottom layer.
  // Run once before the boot snapshot, so that what it reads is in the memory that all sandboxes share.
  std::vector<std::string> warm_up;
  int64_t created_at = 0;
  std::string
      registries;  // Where its package managers look, if Airlock built it. See service/egress/presets.h.
  // "sha256:" and that of the manifest that it was imported from, or else of its image and defaults.
  std::string digest;
  uint64_t image_bytes = 0;           // Of all its layers.
  std::optional<std::string> source;  // What it was imported from.
  ImageDefaults defaults;
  std::optional<WarmStart> start;
  std::optional<uint32_t> cpus;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> disk_mib;

  // For the builds that start from it.
  std::vector<std::string> shell;
  bool has_triggers = false;
  std::vector<std::string> triggers;  // What follows each ONBUILD.
  // If it was built: what stands for all its layers, and the keys of its steps in the build cache.
  std::string recipe;
  std::vector<std::string> steps;
  std::string build_id;  // If a client of E2B's API has built it.

  LayerDigests upper_layers;
  uint64_t base_bytes = 0;  // The part of `image_bytes` that it has in common with the template 'base'.
  SourceLayers source_layers;
  // If it was built: how many of its layers it has from 'base' or from an import.
  size_t inherited_layers = 0;
  // In a cluster, what `image` and `upper_layers` are called in the bucket.
  std::string image_artifact;
  std::vector<std::string> upper_artifacts;

  // Release 0.1.0 noted only that an image had some.
  bool lacks_its_triggers() const { return has_triggers && triggers.empty(); }
};
BOOST_DESCRIBE_STRUCT(TemplateRecord, (),
                      (project, name, image, warm_up, created_at, registries, digest, image_bytes, source,
                       defaults, start, cpus, memory_mib, disk_mib, shell, has_triggers, triggers, recipe,
                       steps, build_id, upper_layers, base_bytes, source_layers, inherited_layers,
                       image_artifact, upper_artifacts))

// The size that a template's sandboxes have unless they ask for another.
inline MachineSize size_of(const TemplateRecord& record) {
  return {record.cpus.value_or(kDefaultSize.cpus), record.memory_mib.value_or(kDefaultSize.memory_mib),
          record.disk_mib.value_or(kDefaultSize.disk_mib)};
}

}  // namespace airlock
