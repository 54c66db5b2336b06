// The part of Images that turns a container image into a template.
#include <sys/stat.h>

#include "base/os/files.h"
#include "base/units.h"
#include "model/validation.h"
#include "service/templates/images.h"

namespace airlock::service {
namespace {

using Words = std::optional<std::vector<std::string>>;

// The field "config" of an image's configuration, where anything may be null.
struct ImageConfig {
  Words Env, Entrypoint, Cmd, Shell, OnBuild;
  std::optional<std::string> User, WorkingDir;
};
BOOST_DESCRIBE_STRUCT(ImageConfig, (), (Env, Entrypoint, Cmd, Shell, OnBuild, User, WorkingDir))

void take_config(const json::value& value, TemplateRecord& record) {
  try {
    const auto config =
        from_json<std::optional<ImageConfig>>(value, UnknownFields::ignore).value_or(ImageConfig());
    const auto words = [](const Words& list) { return list.value_or(std::vector<std::string>()); };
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
    validate_defaults({.cmd = record.triggers});
    validate_defaults(record.defaults);
    validate_defaults({.cmd = record.shell});
  } catch (const Error& error) {
    fail(Code::image_invalid, "its configuration: {}", error.what());
  }
}

uint64_t bytes_in(const Path& folder) {
  uint64_t total = 0;
  std::error_code gone;
  for (fs::recursive_directory_iterator entry(folder, gone), end; entry != end; entry.increment(gone)) {
    struct stat status{};
    if (::lstat(entry->path().c_str(), &status) == 0 && S_ISREG(status.st_mode)) total += status.st_size;
  }
  return total;
}

// A manifest's sizes cannot be believed, so this counts what has come.
Task<> watch_download(const Path& folder, uint64_t max_bytes, const ProgressSink& progress) {
  for (int round = 1;; ++round) {
    co_await sleep_for(100ms);
    const uint64_t bytes = co_await offload([&] { return bytes_in(folder); });
    if (bytes > max_bytes) {
      fail(Code::too_large, "it is larger than {}, the limit that airlock serve --max-image-size sets",
           format_mib(max_bytes / kMiB));
    }
    if (round % 50 == 0) co_await shield(progress({.text = format_mib(bytes / kMiB) + " so far"}));
  }
}

}  // namespace

Task<Hold> Images::import_image(Actor actor, ImportSpec spec, ProgressSink progress) {
  const Source source = Source::parse(spec.source);
  const bool tags_by_digest = spec.pull == api::Pull::missing && !source.reference && !spec.result.name;
  spec.result.name = template_name(spec.result.name.value_or(source.default_name()));
  // Those who ask for the same at once wait for one pull.
  const auto lock = co_await importing_.lock(actor.project + " " + *spec.result.name);
  if (spec.pull == api::Pull::missing && source.reference) {
    if (Hold earlier = co_await templates_.find(actor.project, *spec.result.name)) co_return earlier;
  }
  co_await check(actor, *spec.result.name, spec.result);
  Hold result;
  co_await finally(run_import(actor, spec, tags_by_digest, progress, result), storage_.sweep());
  co_return result;
}

Task<> Images::run_import(const Actor& actor, const ImportSpec& spec, bool tags_by_digest,
                          const ProgressSink& progress, Hold& result) {
  Hold fetched;
  const auto error = co_await attempt(
      with_imager([&](const Imager& imager) { return fetch(imager, actor, spec, progress, fetched); }));
  if (error) fail(error->code(), "cannot import {}: {}", quote(spec.source), error->what());
  TemplateRecord record = *fetched;
  // A file that is only to be run must not take the name of another that is called the same.
  record.name = *spec.result.name + (tags_by_digest ? ":" + record.digest.substr(7, 12) : "");
  record.source = Source::parse(spec.source).str();
  result = co_await publish(actor, std::move(record), spec.result, progress);
}

Task<> Images::fetch(const Imager& imager, const Actor& actor, const ImportSpec& spec,
                     const ProgressSink& progress, Hold& result) {
  const Source source = Source::parse(spec.source);
  // Beside the imager's folder, which must not hold a login.
  Skopeo skopeo(node_, policies_, imager.folder().parent_path() / "skopeo", source, actor, spec.login,
                options_);
  const std::string digest = co_await with_timeout(10min, "the image's manifest", skopeo.find_digest());
  result = co_await templates_.find_if(actor.project, [&](const auto& record) {
    return record.source && record.digest == digest && !record.lacks_its_triggers();
  });
  if (result)
    co_return co_await progress({.text = fmt::format("{} is here already", source.str()), .cached = true});

  co_await progress({.text = "Fetching " + source.str()});
  const Path download = imager.folder() / "download";
  co_await race(skopeo.copy(digest, download), watch_download(download, imager.max_bytes(), progress));
  co_await progress({.text = "Unpacking " + source.str()});
  TemplateRecord record{.digest = digest};
  take_config((co_await imager.run(wire::ConvertImage{"download"}, "image")).config, record);
  result = co_await draft_with_image(templates_, std::move(record), imager.folder() / "image");
}

}  // namespace airlock::service
