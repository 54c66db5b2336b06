#include "service/templates/builds/build_guest.h"

#include <algorithm>
#include <csignal>

#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"

namespace airlock::service {
namespace {

// Past this, making a new image and booting it is quicker.
constexpr uint64_t kMaxUploadBytes = 128 * kMiB;
// The kernel stacks at most 500 folders.
constexpr size_t kMaxOverlays = 400;

Task<std::string_view> read_piece(const Fd& file, std::string& buffer) {
  co_return std::string_view(buffer).substr(0,
                                            co_await offload([&] { return read_some(file.get(), buffer); }));
}

// So that the id "npm-token" finds --secret NPM_TOKEN.
std::string as_variable(std::string_view id) {
  std::string name = to_upper(id);
  std::ranges::replace_if(name, [](char c) { return !is_letter(c) && !is_digit(c); }, '_');
  return name;
}

}  // namespace

size_t count_public_layers(const TemplateRecord& record) {
  return record.source || record.name == kBaseTemplate ? layers_of(record).size() : record.inherited_layers;
}

Task<Hold> merge_layers(Templates& templates, const Imager& imager, const StageFiles& files,
                        TemplateRecord record) {
  const wire::MergeStack job{.stack = files.stack,
                             .public_layers = files.base ? count_public_layers(*files.base) : 0};
  NewImage image = co_await imager.write_image(job);
  record.inherited_layers = std::min(job.public_layers, image.kept);
  co_return co_await draft_with_image(templates, std::move(record), files.stack.image, std::move(image));
}

Task<> BuildGuest::start(TemplateRecord record, bool cold) {
  record.name = spec_.result.name.value();
  CreateSpec request{.overrides = spec_.network,
                     .cpus = spec_.result.cpus,
                     .memory_mib = spec_.result.memory_mib,
                     .disk_mib = spec_.result.disk_mib,
                     .cold = cold,
                     .draft = co_await templates_.draft(std::move(record))};
  // So that the next daemon removes it, if this one dies.
  request.overrides.remove_on_disconnect = true;
  request.overrides.labels = {{"airlock.build", *spec_.result.name}};
  request.overrides.lifetime.idle_timeout_ms = 0;
  // Or a cancellation could lose the handle.
  co_await shield(store_result(launcher_.create(actor_, request), sandbox_));
  hold_ = sandbox_->lease().hold();
  overlays_ = 0;
}

Task<> BuildGuest::close() {
  layers_held_ = 0;
  loaded_caches_.clear();
  if (const auto sandbox = std::exchange(sandbox_, nullptr))
    co_await sandbox->life().remove({CauseKind::disconnect, "its build has no more use for it"});
}

Task<> BuildGuest::upload(const StageFiles& files) {
  if (!sandbox_)
    co_await start({.image = files.base->image,
                    .warm_up = files.base->warm_up,
                    .upper_layers = files.base->upper_layers},
                   /*cold=*/false);
  if (layers_held_ == files.stack.layers.size()) co_return;
  ++overlays_;
  co_await sandbox_->begin_layer({});
  for (; layers_held_ < files.stack.layers.size(); ++layers_held_)
    co_await send_layer(files.stack.layers[layers_held_], "/");
}

Task<> BuildGuest::send_layer(std::string layer, Path folder) {
  std::string buffer(kMiB, '\0');
  const Fd file = co_await offload([&] { return open_file(imager_.folder() / layer, O_RDONLY); });
  co_await sandbox_->write({.path = folder, .archive = true, .exact = true},
                           [&] { return read_piece(file, buffer); });
}

std::optional<std::string> BuildGuest::placeholder_for(const SecretMount& secret) const {
  for (const auto& binding : sandbox_->record().bindings) {
    if (as_variable(secret.id) == as_variable(binding.env) || secret.id == binding.secret)
      return binding.placeholder;
  }
  if (!secret.required) return std::nullopt;
  fail(Code::invalid_request, "this step needs the secret {}: store one, and build with --secret {}=NAME",
       quote(secret.id), printable(as_variable(secret.id)));
}

Task<> BuildGuest::load_cache_mount(std::string key) {
  if (!loaded_caches_.insert(key).second) co_return;
  const auto layer = co_await offload([&] { return cache_mounts_.take(key); });
  if (!layer) co_return;
  ++overlays_;
  co_await sandbox_->begin_layer({});
  const Path folder = Path(wire::kMountStore) / key;
  const auto error = co_await attempt(send_layer(*layer, folder));
  if (!error) co_return;
  // It may hold a pipe or a device, or be too large for this guest's disk.
  co_await progress_({.text = fmt::format("A cache mount starts empty: {}", error->what())});
  co_await sandbox_->change_entry({.action = EntryAction::remove, .path = folder});
}

Task<> BuildGuest::save_cache_mount(std::string key) {
  const std::string layer = random_id();
  co_await receive_layer({Path(wire::kMountStore) / key}, "its content", layer);
  co_await offload_bulk([&] { cache_mounts_.store(key, layer); });
}

Task<> BuildGuest::save_cache_mounts() {
  for (const auto& key : loaded_caches_) {
    if (const auto error = co_await attempt(save_cache_mount(key)))
      co_await progress_(
          {.text = fmt::format("A cache mount is not kept for later builds: {}", error->what())});
  }
}

Task<> BuildGuest::receive_layer(wire::ReadLayer request, std::string_view what, std::string layer) {
  const Transfer changes = co_await sandbox_->read_layer(std::move(request));
  co_await receive_into(imager_.folder() / layer, imager_.max_bytes(), what, [&] { return changes->read(); });
}

Task<std::vector<wire::StepMount>> BuildGuest::prepare_mounts(const RunStep& step) {
  std::vector<wire::StepMount> mounts;
  for (const Mount& mount : step.mounts) {
    mounts.push_back({mount.target, mount.type == "cache" ? mount.cache_key : random_id()});
    if (mount.type == "cache") co_await load_cache_mount(mount.cache_key);
    if (mount.type != "bind") continue;
    const Path folder = Path(wire::kMountStore) / mounts.back().source;
    ++overlays_;
    co_await sandbox_->begin_layer({});
    co_await send_layer(mount.layer, folder);
    mounts.back().source = folder.filename() / kBoundName;
  }
  for (const SecretMount& secret : step.secrets) {
    const auto placeholder = placeholder_for(secret);
    if (!placeholder || secret.target.empty()) continue;
    mounts.push_back({secret.target, random_id("/dev/airlock/secret-")});
    co_await sandbox_->write({.path = mounts.back().source, .mode = secret.mode, .owner = secret.owner},
                             source_of(*placeholder));
  }
  co_return mounts;
}

// What COPY has added since is sent in. For all else the guest boots anew, from an image of the files so far.
Task<> BuildGuest::catch_up(const StageFiles& files) {
  const auto lacking = std::span(files.stack.layers).subspan(layers_held_);
  uint64_t bytes = 0;
  co_await offload([&] {
    for (const auto& layer : lacking) bytes += fs::file_size(imager_.folder() / layer);
  });
  if ((sandbox_ || files.base) && bytes <= kMaxUploadBytes && overlays_ < kMaxOverlays &&
      std::ranges::all_of(lacking, [&](const auto& layer) { return files.copied.contains(layer); })) {
    const auto error = co_await attempt(upload(files));
    if (!error) co_return;
    // A guest cannot take a device, or a link in place of one of the agent's mount points.
    if (error->code() != Code::file_error) throw Error(*error);
  }
  co_await save_cache_mounts();
  co_await close();
  const Hold image = co_await merge_layers(templates_, imager_, files, {});
  co_await start(*image, /*cold=*/true);
  layers_held_ = files.stack.layers.size();
}

Task<> BuildGuest::execute(const RunStep& step) {
  if (!step.script.empty())
    co_await sandbox_->write({.path = step.argv.at(0), .mode = 0755}, source_of(step.script));
  StringMap env = step.env;
  for (const auto& binding : sandbox_->record().bindings) env.erase(binding.env);
  for (const SecretMount& secret : step.secrets) {
    if (const auto placeholder = placeholder_for(secret); placeholder && !secret.env.empty())
      env[secret.env] = *placeholder;
  }
  const auto attachment = co_await sandbox_->start_command(actor_, {.argv = step.argv,
                                                                    .env = env,
                                                                    .workdir = step.workdir,
                                                                    .user = step.user,
                                                                    .follow = true,
                                                                    .without_network = step.without_network});
  OutputEvent event;
  while ((event = co_await attachment.next()).kind != OutputEvent::exit) {
    if (!event.bytes.empty())
      co_await progress_({.kind = Progress::output, .text = std::string(event.bytes)});
  }
  // As in Docker, nothing that a step has started outlives it.
  co_await sandbox_->signal({.id = attachment.command.id, .signal = SIGKILL, .descendants = true});
  if (event.status.exit_code != 0) {
    // The next try need not download again what this one has.
    co_await save_cache_mounts();
    fail(Code::build_failed, "{} exited with status {}{}\nairlock audit {} shows what it tried to reach",
         step.name, event.status.exit_code,
         event.status.oom_killed ? ", because it ran out of memory; give the build more with --memory" : "",
         sandbox_->record().id);
  }
}

Task<> BuildGuest::run(const StageFiles& files, const RunStep& step, std::string layer) {
  co_await catch_up(files);
  ++overlays_;
  co_await sandbox_->begin_layer({co_await prepare_mounts(step)});
  co_await execute(step);
  co_await receive_layer({}, "the step's layer", layer);
  ++layers_held_;
}

}  // namespace airlock::service
