#include "service/templates/images.h"

#include <algorithm>

#include "base/digest.h"
#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"
#include "model/validation.h"
#include "service/templates/builds/build.h"

namespace airlock::service {
namespace {

// The tools write on their own, so the disk is watched for them.
Task<> watch_disk(node::Node& node) {
  for (;;) {
    co_await offload([&] { node.disk().promise(0); });
    co_await sleep_for(100ms);
  }
}

Task<> work_in(Path folder, node::Node& node, uint64_t max_bytes,
               const std::function<Task<>(const Imager&)>& work) {
  const Imager imager(node.layout().daemon_scratch(), folder / "files", max_bytes);
  co_await offload([&] { create_tool_folder(imager.folder()); });
  co_await race(work(imager), watch_disk(node));
}

void validate_start(const api::Start& start) {
  for (const auto* argv : {&start.argv, &start.ready_argv}) {
    validate_defaults({.cmd = *argv});
    if (!argv->empty() && argv->front().empty())
      fail(Code::invalid_request, "a command must start with a program");
  }
  if (start.ready_port == 0) fail(Code::invalid_request, "'ready_port' must be from 1 to 65535");
  if (start.timeout_ms && (*start.timeout_ms < 1000 || Duration(*start.timeout_ms) > 1h))
    fail(Code::invalid_request, "the start command's timeout must be between a second and an hour");
}

}  // namespace

Task<> Images::with_imager(Work work) {
  co_await node_.with_scratch_folder(
      [&](Path folder) { return work_in(std::move(folder), node_, options_.max_bytes, work); });
}

Task<> Images::check(const Actor& actor, const std::string& name, const TemplateSpec& spec) {
  co_await templates_.check_name(actor.project, name);
  if (spec.start) validate_start(*spec.start);
  // Its size is not known yet, but a project that has no room at all is told now.
  if (!co_await templates_.find(actor.project, name)) quotas_.claim(actor.project, {.disk_mib = 1});
  const MachineSize size =
      size_of({.cpus = spec.cpus, .memory_mib = spec.memory_mib, .disk_mib = spec.disk_mib});
  co_await offload([&] { node::Capacity::measure(node_.layout()).require_room_for(size); });
}

Task<Hold> Images::publish(const Actor& actor, TemplateRecord record, const TemplateSpec& spec,
                           const ProgressSink& progress) {
  record.project = actor.project;
  record.created_at = now_ms();
  record.cpus = spec.cpus;
  record.memory_mib = spec.memory_mib;
  record.disk_mib = spec.disk_mib;
  record.build_id = spec.build_id;
  record.start.reset();
  if (const auto& start = spec.start) {
    record.start = {start->argv.empty() ? record.defaults.command() : start->argv, start->ready_argv,
                    start->ready_port, start->timeout_ms.value_or(WarmStart().timeout_ms)};
    if (record.start->argv.empty())
      fail(Code::invalid_request, "the image has no CMD or ENTRYPOINT to start: give a command with --start");
    co_await progress({.text = "Starting " + printable(join(record.start->argv, " "))});
  }
  Hold draft = co_await templates_.draft(std::move(record));
  co_await templates_.publish(actor, draft);
  co_return draft;
}

Task<Hold> Images::build(Actor actor, BuildSpec spec, Context context, ProgressSink progress,
                         std::function<Task<>(Task<>)> supervise) {
  if (!spec.result.name) fail(Code::invalid_request, "a build needs a name for its template");
  spec.result.name = template_name(*spec.result.name);
  co_await check(actor, *spec.result.name, spec.result);
  validate_env(spec.args);
  require_supported(spec.dockerfile.stages[spec.dockerfile.find_target(spec.target)]);
  // Now, since a build that comes from the cache would never notice a mistake in it.
  co_await launcher_.check_overrides(actor, spec.network);
  const BuildRecord build{.project = actor.project, .template_ = *spec.result.name, .actor = actor.name};
  co_return co_await logs_.record(build, BuildLogs::Keep::always, progress, [&](ProgressSink noting) {
    return build_unlogged(actor, spec, context, std::move(noting), supervise);
  });
}

Task<Hold> Images::build_unlogged(const Actor& actor, const BuildSpec& spec, const Context& context,
                                  ProgressSink progress, const std::function<Task<>(Task<>)>& supervise) {
  Hold result;
  co_await finally(with_imager([&](const Imager& imager) {
                     return run_build(imager, actor, spec, context, progress, supervise, result);
                   }),
                   storage_.sweep());
  co_return result;
}

Task<> Images::run_build(const Imager& imager, const Actor& actor, const BuildSpec& spec,
                         const Context& context, const ProgressSink& progress,
                         const std::function<Task<>(Task<>)>& supervise, Hold& result) {
  Quotas::Claim room(quotas_, actor.project);
  co_await receive(imager.folder() / Build::kContext, "the build's folder", context, room);
  Build build(*this, imager, actor, spec, progress);
  co_await supervise(store_result(build.run(), result));
}

Task<> Images::remove(Actor actor, std::string name) {
  const LayerDigests image = layers_of(*co_await templates_.get(actor.project, name));
  co_await templates_.remove(std::move(actor), std::move(name));
  co_await storage_.release_image(image);
}

Task<Images::Upload> Images::receive_upload(std::string project, vm::AsyncSource source) {
  // In a folder, since that is what the next daemon clears away.
  const Path folder = node_.layout().daemon_scratch() / random_id("upload-");
  const Upload upload{folder / "archive", std::make_shared<Quotas::Claim>(quotas_, project)};
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  const auto error = co_await attempt(receive(upload.file, "the upload", source, *upload.room));
  if (!error) co_return upload;
  co_await offload_bulk([&] { remove_tree(folder); });
  throw Error(*error);
}

Task<> Images::receive(Path path, std::string_view what, vm::AsyncSource source, Quotas::Claim& room) {
  uint64_t total = 0;
  const auto take_room = [&](size_t bytes) {
    room.resize({.disk_mib = (total += bytes) / kMiB});
    return offload([this, bytes] { node_.disk().promise(bytes); });
  };
  co_await receive_into(std::move(path), options_.max_bytes, what, std::move(source), take_room);
}

Task<> receive_into(Path path, uint64_t max_bytes, std::string_view what, vm::AsyncSource source,
                    std::function<Task<>(size_t)> before_write) {
  const Fd file = co_await offload([&] { return create_tool_file(path); });
  std::string gathered;
  uint64_t total = 0;
  for (bool more = true; more;) {
    const std::string_view piece = co_await source();
    more = !piece.empty();
    gathered += piece;
    total += piece.size();
    if (total > max_bytes) {
      fail(Code::too_large, "{} is larger than {}, the limit that airlock serve --max-image-size sets", what,
           format_mib(max_bytes / kMiB));
    }
    if (more && gathered.size() < 4 * kMiB) continue;
    if (before_write) co_await before_write(gathered.size());
    co_await offload([&] { write_all(file.get(), gathered); });
    gathered.clear();
  }
}

Task<> link_layers(node::Node& node, LayerDigests layers, const Imager& imager) {
  co_await offload_bulk([&] {
    for (const auto& layer : layers) {
      if (!fs::exists(imager.folder() / layer))
        share_file(node.artifacts().get_layer(layer), imager.folder() / layer);
    }
  });
}

Task<Hold> draft_with_image(Templates& templates, TemplateRecord record, LayerDigests given, NewImage image) {
  given.resize(std::min(given.size(), image.kept));
  co_await offload_bulk(
      [&] { std::ranges::transform(image.files, std::back_inserter(given), sha256_of_file); });
  set_layers(record, given);
  co_return co_await templates.draft(std::move(record), std::move(image.files));
}

}  // namespace airlock::service
