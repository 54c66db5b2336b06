#include "service/templates/builds/build.h"

#include "base/digest.h"
#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/random.h"
#include "service/templates/builds/build_cache.h"
#include "service/templates/builds/download.h"

namespace airlock::service {
namespace {

// An error of another stage has its own line already.
Task<> at(const Instruction& instruction, Task<> work) {
  const auto error = co_await attempt(std::move(work));
  if (error && std::string_view(error->what()).starts_with("line ")) throw Error(*error);
  if (error) instruction.blame(*error);
}

Task<std::string> ready_made(std::string layer) { co_return layer; }

Task<std::string> run_for_layer(BuildGuest& guest, const StageFiles& files, const RunStep& step) {
  std::string layer = random_id();
  co_await guest.run(files, step, layer);
  co_return layer;
}

}  // namespace

Build::Build(Images& images, const Imager& imager, const Actor& actor, const BuildSpec& spec,
             const ProgressSink& progress)
    : images_(images),
      imager_(imager),
      actor_(actor),
      spec_(spec),
      progress_(progress),
      global_scope_(spec.dockerfile, spec.args) {}

Task<Hold> Build::run() {
  const size_t target = spec_.dockerfile.find_target(spec_.target);
  cache_scope_ = co_await images_.templates_.cache_scope(actor_.project);
  cache_mounts_.emplace(images_.node_.layout(), imager_.folder(), cache_scope_, spec_.no_cache);
  co_await build_stage(target);
  co_await progress_({.text = fmt::format("{} of {} layers came from the cache", cache_hits_, keys_.size())});
  keys_.insert(keys_.end(), cache_mounts_->keys().begin(), cache_mounts_->keys().end());
  const StageFiles& files = built_.at(target).files;
  const Scope& scope = built_.at(target).scope;
  const Hold image =
      co_await image_of(files, {.name = spec_.result.name.value(),
                                .warm_up = files.base ? files.base->warm_up : std::vector<std::string>(),
                                .defaults = scope.defaults(),
                                .shell = scope.shell(),
                                .has_triggers = !scope.triggers().empty(),
                                .triggers = scope.triggers(),
                                .recipe = files.recipe,
                                .steps = keys_});
  TemplateRecord record = *image;
  record.digest = "sha256:" + sha256(image_digest(layers_of(record)) + encode(record.defaults));
  co_return co_await images_.publish(actor_, std::move(record), spec_.result, progress_);
}

Task<Hold> Build::image_of(const StageFiles& files, TemplateRecord record) {
  Templates& templates = images_.templates_;
  Hold same = files.stack.layers.empty() ? files.base : nullptr;
  if (!same)
    same = co_await templates.find_if(actor_.project,
                                      [&](const auto& other) { return other.recipe == files.recipe; });
  if (!same) co_return co_await merge_layers(templates, imager_, files, std::move(record));
  set_layers(record, layers_of(*same));
  record.inherited_layers = count_public_layers(*same);
  co_return co_await templates.draft(std::move(record));
}

Task<> Build::build_stage(size_t index) {
  if (built_.contains(index)) co_return;
  const Stage& stage = spec_.dockerfile.stages[index];
  require_supported(stage);
  // First, so that one guest runs at a time and each stage's log is in one piece.
  for (const auto& instruction : stage.steps) {
    for (const auto& name : sources_named_by(instruction))
      co_await at(instruction, discard_result(find_source(index, name)));
  }
  std::optional<State> state;
  co_await at(stage.from, begin_stage(index, state));
  BuildGuest guest(images_.templates_, images_.launcher_, imager_, actor_, spec_, progress_, *cache_mounts_);
  co_await finally(take_steps(index, *state, guest), guest.close());
  built_.emplace(index, std::move(*state));
}

Task<> Build::begin_stage(size_t index, std::optional<State>& state) {
  const Stage& stage = spec_.dockerfile.stages[index];
  const std::string own_platform = fmt::format("linux/{}", arch::kDebianName);
  const std::string platform = global_scope_.expand(stage.from.option("platform").value_or(own_platform));
  if (platform != own_platform && platform != fmt::format("linux/{}", arch::kName))
    fail(Code::invalid_request, "the platform {} is not supported: this host runs {}", quote(platform),
         own_platform);

  const std::string name = global_scope_.expand(stage.base);
  const auto earlier = spec_.dockerfile.find_stage(name);
  if (earlier && *earlier < index) co_await build_stage(*earlier);
  co_await announce(stage.from);
  if (earlier && *earlier < index) {
    state = {built_.at(*earlier).files, built_.at(*earlier).scope.continued(),
             built_.at(*earlier).scope.triggers()};
    co_return;
  }
  StageFiles files = co_await files_of_image(name);
  const TemplateRecord base = files.base ? *files.base : TemplateRecord();
  if (base.lacks_its_triggers())
    fail(Code::invalid_request, "{} was imported without its ONBUILD instructions: import it again",
         quote(name));
  state = {files, global_scope_.starting_from(base), base.triggers};
}

Task<wire::Stack> Build::find_source(size_t index, std::optional<std::string> from) {
  if (!from) co_return wire::Stack{.layers = {kContext}};
  const std::string name = global_scope_.expand(*from);
  if (spec_.contexts.contains(name)) {
    const Path place = imager_.folder() / name;
    co_await offload([&] {
      if (!fs::exists(place)) share_file(spec_.contexts.at(name), place);
    });
    co_return wire::Stack{.layers = {name}};
  }
  const auto number = parse_integer<size_t>(name);
  const auto stage = number ? number : spec_.dockerfile.find_stage(name);
  if (stage >= index) fail(Code::invalid_request, "the stage {} must come before this one", quote(name));
  if (!stage) co_return (co_await files_of_image(name)).stack;
  co_await build_stage(*stage);
  co_return built_.at(*stage).files.stack;
}

Task<Hold> Build::find_image(std::string name) {
  Templates& templates = images_.templates_;
  Hold known = co_await templates.find(actor_.project, name);
  // Never a path: a Dockerfile is a stranger's, even when the operator builds it.
  if (!known) known = co_await templates.find(actor_.project, Reference::parse(name).familiar());
  if (known && (spec_.pull == api::Pull::missing || known->source != known->name)) co_return known;

  const Reference reference = Reference::parse(name);
  ImportSpec wanted{.source = "docker://" + reference.familiar(), .pull = spec_.pull};
  for (const auto& [typed, login] : spec_.logins) {
    if ((to_lower(typed) == "index.docker.io" ? "docker.io" : to_lower(typed)) == reference.registry)
      wanted.login = login;
  }
  // Its size and start command stay.
  if (known) wanted.result = {{}, {}, known->cpus, known->memory_mib, known->disk_mib};
  if (const auto start = known ? known->start : std::nullopt)
    wanted.result.start = {start->argv, start->ready_argv, start->ready_port, start->timeout_ms};
  co_return co_await images_.import_unlogged(actor_, wanted, progress_);
}

Task<StageFiles> Build::files_of_image(std::string name) {
  if (name == "scratch") co_return StageFiles{.recipe = name};
  Hold& base = bases_[name];
  if (!base) base = co_await find_image(name);
  const LayerDigests layers = layers_of(*base);
  co_await link_layers(images_.node_, layers, imager_);
  co_return StageFiles{.base = base, .stack = {layers}, .recipe = image_digest(layers)};
}

Task<> Build::take_steps(size_t index, State& state, BuildGuest& guest) {
  const Stage& stage = spec_.dockerfile.stages[index];
  for (const auto& text : state.inherited_triggers)
    co_await at(stage.from, run_trigger(index, text, state, guest));
  for (const auto& instruction : stage.steps)
    co_await at(instruction, take_step(index, instruction, state, guest));
  co_await guest.save_cache_mounts();
}

Task<> Build::run_trigger(size_t index, const std::string& text, State& state, BuildGuest& guest) {
  Instruction trigger = parse_trigger(text, spec_.dockerfile.stages[index].from.line);
  trigger.text.insert(0, "ONBUILD ");
  require_supported(trigger);
  co_await take_step(index, trigger, state, guest);
}

Task<> Build::take_step(size_t index, const Instruction& instruction, State& state, BuildGuest& guest) {
  const std::string& keyword = instruction.keyword;
  state.scope.apply(instruction);
  if (keyword == "RUN") {
    co_await run_command(index, instruction, state, guest);
  } else if (keyword == "COPY" || keyword == "ADD" || keyword == "WORKDIR") {
    co_await copy(index, instruction, state);
  } else {
    co_await announce(instruction);
  }
}

Task<> Build::run_command(size_t index, const Instruction& instruction, State& state, BuildGuest& guest) {
  RunStep step = state.scope.run_step(instruction);
  for (Mount& mount : step.mounts) {
    if (mount.type == "cache") mount.cache_key = cache_mounts_->key_of(mount.id);
    if (mount.type != "bind") continue;
    const wire::CopyFiles job{.from = co_await find_source(index, mount.from),
                              .sources = {mount.source},
                              .destination = Path("/") / BuildGuest::kBoundName,
                              .from_context = !mount.from};
    mount.layer = random_id();
    mount.fingerprint = (co_await imager_.copy(job, mount.layer)).fingerprint;
  }
  co_await add_layer(instruction, encode(step), state.files,
                     [&] { return run_for_layer(guest, state.files, step); });
}

Task<> Build::copy(size_t index, const Instruction& instruction, State& state) {
  const wire::CopyFiles whole = state.scope.copy_step(instruction);
  if (std::ranges::none_of(whole.sources, is_remote)) {
    wire::CopyFiles job = whole;
    if (!job.sources.empty()) job.from = co_await find_source(index, instruction.option("from"));
    co_return co_await copy_files(instruction, std::move(job), state);
  }
  if (whole.sources.size() + whole.documents.size() > 1 && !whole.destination.ends_with('/'))
    fail(Code::invalid_request, "several sources need a destination that ends in '/'");
  for (const auto& source : whole.sources) {
    wire::CopyFiles job = whole;
    job.sources = {source};
    job.from = co_await find_source(index, std::nullopt);
    if (is_remote(source)) co_await download(instruction, state.scope, job);
    co_await copy_files(instruction, std::move(job), state);
  }
}

// Only a download with a checksum is cached, since what a URL holds can change.
Task<> Build::download(const Instruction& instruction, const Scope& scope, wire::CopyFiles& job) {
  const std::string checksum = scope.expand(instruction.option("checksum").value_or(""));
  const Download plan = Download::plan(job.sources.at(0), checksum, instruction.flag("keep-git-dir"));
  const std::string key = sha256(to_text(json::array{cache_scope_, encode(plan.step), checksum}));
  const store::Layout& layout = images_.node_.layout();
  std::optional<std::string> layer;
  if (!checksum.empty()) keys_.push_back(key);
  if (!checksum.empty() && !spec_.no_cache)
    layer = co_await offload([&] { return take_cached_layer(layout, key, imager_.folder()); });
  const bool was_cached = layer.has_value();
  if (was_cached) {
    ++cache_hits_;
  } else {
    co_await progress_({.text = "Downloading " + printable(cut(job.sources[0], '?').before)});
    // So that no image of that name is pulled in its place.
    co_await images_.templates_.get(actor_.project, kBaseTemplate);
    const StageFiles tools = co_await files_of_image(kBaseTemplate);
    BuildGuest guest(images_.templates_, images_.launcher_, imager_, actor_, spec_, progress_,
                     *cache_mounts_);
    co_await finally(guest.run(tools, plan.step, layer.emplace(random_id())), guest.close());
  }
  job.from = {.layers = {*layer}};
  job.sources = {plan.path};
  job.sha256 = plan.sha256;
  job.unpack_archives = instruction.flag("unpack");
  if (was_cached || checksum.empty()) co_return;
  // First, so that a wrong file is not cached.
  const std::string trial = random_id();
  co_await imager_.copy(
      wire::CopyFiles{.from = job.from, .sources = job.sources, .destination = "/", .sha256 = job.sha256},
      trial);
  co_await offload([&] {
    fs::remove(imager_.folder() / trial);
    cache_layer(layout, key, imager_.folder() / *layer);
  });
}

// Only doing it shows whether its sources have changed. A cached layer is used all the same, since later
// steps may have noted its files' times.
Task<> Build::copy_files(const Instruction& instruction, wire::CopyFiles job, State& state) {
  job.onto = state.files.stack;
  const std::string layer = random_id();
  const wire::CopiedFiles copied = co_await imager_.copy(job, layer);
  if (copied.entries == 0) co_return co_await announce(instruction);
  co_await add_layer(instruction, "copy " + copied.fingerprint, state.files,
                     [&] { return ready_made(layer); });
  state.files.copied.insert(state.files.stack.layers.back());
  if (state.files.stack.layers.back() != layer)
    co_await offload([&] { fs::remove(imager_.folder() / layer); });
}

Task<> Build::add_layer(const Instruction& instruction, std::string work, StageFiles& files,
                        std::function<Task<std::string>()> make) {
  const store::Layout& layout = images_.node_.layout();
  const std::string key = sha256(to_text(json::array{cache_scope_, files.recipe, work}));
  keys_.push_back(key);
  std::optional<std::string> layer;
  if (!spec_.no_cache)
    layer = co_await offload([&] { return take_cached_layer(layout, key, imager_.folder()); });
  co_await announce(instruction, layer.has_value());
  if (layer) {
    ++cache_hits_;
  } else {
    layer = co_await make();
    co_await offload([&] { cache_layer(layout, key, imager_.folder() / *layer); });
  }
  files.stack.layers.push_back(*layer);
  files.recipe = sha256(key + *layer);
}

Task<> Build::announce(const Instruction& instruction, bool cached) const {
  return progress_({Progress::step, instruction.text, instruction.line, cached});
}

}  // namespace airlock::service
