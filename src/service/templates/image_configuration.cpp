#include "service/templates/image_configuration.h"

#include "base/os/arch.h"
#include "model/validation.h"

namespace airlock::service {
namespace {

using Words = std::optional<std::vector<std::string>>;

// Anything here may be null.
struct ImageConfig {
  Words Env, Entrypoint, Cmd, Shell, OnBuild;
  std::optional<std::string> User, WorkingDir;
  std::optional<std::map<std::string, json::value>> Volumes;
};
BOOST_DESCRIBE_STRUCT(ImageConfig, (), (Env, Entrypoint, Cmd, Shell, OnBuild, User, WorkingDir, Volumes))

struct RootFilesystem {
  Words diff_ids;
};
BOOST_DESCRIBE_STRUCT(RootFilesystem, (), (diff_ids))

struct ConfigurationFile {
  std::string architecture;
  std::string os;
  RootFilesystem rootfs;
  std::optional<ImageConfig> config;
};
BOOST_DESCRIBE_STRUCT(ConfigurationFile, (), (architecture, os, rootfs, config))

// Docker stops at 127.
constexpr size_t kMostSourceLayers = 1000;

ImageConfiguration configuration_in(const ConfigurationFile& file) {
  const ImageConfig config = file.config.value_or(ImageConfig());
  const auto words = [](const Words& list) { return list.value_or(std::vector<std::string>()); };
  TemplateRecord record;
  record.defaults = {.user = config.User.value_or(""),
                     .workdir = Path("/") / config.WorkingDir.value_or(""),
                     .entrypoint = words(config.Entrypoint),
                     .cmd = words(config.Cmd)};
  for (const auto& entry : words(config.Env)) {
    if (const auto [name, text] = cut(entry, '='); text) record.defaults.env[std::string(name)] = *text;
  }
  record.shell = words(config.Shell);
  record.triggers = words(config.OnBuild);
  record.has_triggers = !record.triggers.empty();
  record.source_layers.diff_ids = words(file.rootfs.diff_ids);
  if (record.source_layers.diff_ids.size() > kMostSourceLayers)
    fail(Code::image_invalid, "it lists more than {} layers", kMostSourceLayers);
  validate_defaults({.cmd = record.triggers});
  validate_defaults(record.defaults);
  validate_defaults({.cmd = record.shell});

  std::vector<std::string> folders{record.defaults.workdir};
  for (const auto& [path, options] : config.Volumes.value_or(std::map<std::string, json::value>()))
    folders.push_back(path);
  return {std::move(record), std::move(folders)};
}

}  // namespace

ImageConfiguration ImageConfiguration::parse(std::string_view text) {
  if (text.empty())
    fail(Code::image_invalid, "its manifest uses the obsolete schema 1, or does not describe an image");
  ConfigurationFile file;
  ImageConfiguration configuration;
  try {
    file = decode<ConfigurationFile>(text);
    configuration = configuration_in(file);
  } catch (const Error& error) {
    fail(Code::image_invalid, "its configuration: {}", error.what());
  }
  if (file.os != "linux" || file.architecture != arch::kDebianName) {
    fail(Code::image_invalid, "it is for the system and architecture {}, and this host runs linux/{}",
         quote(file.os + "/" + file.architecture), arch::kDebianName);
  }
  return configuration;
}

}  // namespace airlock::service
