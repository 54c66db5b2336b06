// The part of Images that turns a container image into a template.
#include <sys/stat.h>

#include "base/os/files.h"
#include "base/units.h"
#include "model/validation.h"
#include "service/templates/image_configuration.h"
#include "service/templates/images.h"

namespace airlock::service {
namespace {

size_t count_common_layers(const SourceLayers& a, const SourceLayers& b) {
  return std::ranges::mismatch(a.diff_ids, b.diff_ids).in1 - a.diff_ids.begin();
}

// The `ends` of those of the other template's layers that can serve as the bottom of this image.
std::vector<size_t> reusable_ends(const SourceLayers& other, const SourceLayers& image) {
  return {other.ends.begin(), std::ranges::upper_bound(other.ends, count_common_layers(other, image))};
}

// A blob is still needed if the image has the same layer again, higher up.
std::vector<std::string> unwanted_blobs(const SourceLayers& known, const wire::ConvertImage& job) {
  const auto higher = std::span(job.diff_ids).subspan(job.known_count);
  std::vector<std::string> blobs;
  for (size_t i = 0; i < job.known_count; ++i) {
    if (std::ranges::count(higher, job.diff_ids[i]) == 0) blobs.push_back(known.blobs.at(i));
  }
  return blobs;
}

// These become the names of files, and indexes into lists.
void validate_source_layers(const SourceLayers& source) {
  const auto is_digest = [](const std::string& blob) { return blob.size() == 64 && is_word(blob, ""); };
  if (source.blobs.size() != source.diff_ids.size() || !std::ranges::all_of(source.blobs, is_digest) ||
      !std::ranges::is_sorted(source.ends))
    fail(Code::image_invalid, "its manifest names a layer by something other than a SHA-256");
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
  const BuildRecord build{.project = actor.project,
                          .template_ = template_name(spec.result.name.value_or(source.default_name())),
                          .source = source.str(),
                          .actor = actor.name};
  co_return co_await logs_.record(
      build, spec.pull == api::Pull::missing ? BuildLogs::Keep::unless_cached : BuildLogs::Keep::always,
      progress, [&](ProgressSink noting) { return import_unlogged(actor, spec, std::move(noting)); });
}

Task<Hold> Images::import_unlogged(Actor actor, ImportSpec spec, ProgressSink progress) {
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
  const std::string text =
      co_await with_timeout(10min, "the image's configuration", skopeo.read_configuration(digest));
  ImageConfiguration configuration = co_await offload([&] { return ImageConfiguration::parse(text); });
  TemplateRecord& record = configuration.record;
  record.digest = digest;
  SourceLayers& layers = record.source_layers;

  wire::ConvertImage job{.folder = "download", .diff_ids = layers.diff_ids, .folders = configuration.folders};
  // Only among the project's own templates, since the digest of a layer is no proof of the right to read it.
  const Hold base = co_await templates_.find_best(actor.project, [&](const TemplateRecord& other) {
    job.common_count = std::max(job.common_count, count_common_layers(other.source_layers, layers));
    const auto ends = reusable_ends(other.source_layers, layers);
    return ends.empty() ? 0 : ends.back();
  });
  if (base) {
    layers.ends = reusable_ends(base->source_layers, layers);
    job.known = layers_of(*base);
    job.known.resize(layers.ends.size());
    job.known_count = layers.ends.back();
    co_await link_layers(node_, job.known, imager);
    co_await progress(
        {.text = fmt::format("{} of its {} layers are here already", job.known_count, job.diff_ids.size()),
         .cached = true});
  }

  const Path download = imager.folder() / job.folder;
  co_await race(
      skopeo.copy(digest, download, unwanted_blobs(base ? base->source_layers : SourceLayers(), job)),
      watch_download(download, imager.max_bytes(), progress));
  co_await progress({.text = "Unpacking " + source.str()});
  const NewImage image = co_await imager.write_image(job);
  layers.ends.resize(std::min(layers.ends.size(), image.kept));
  layers.ends.insert(layers.ends.end(), image.ends.begin(), image.ends.end());
  layers.blobs = image.blobs;
  validate_source_layers(layers);
  // What this manifest says of the layers that were not read has not been checked.
  if (base) std::copy_n(base->source_layers.blobs.begin(), job.known_count, layers.blobs.begin());
  result = co_await draft_with_image(templates_, std::move(record), job.known, image);
}

}  // namespace airlock::service
