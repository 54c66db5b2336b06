#include "sandbox/service.h"

#include <algorithm>

#include "base/files.h"
#include "base/random.h"
#include "sandbox/kernels.h"
#include "sandbox/trial.h"
#include "sandbox/validation.h"

namespace airlock::sandbox {
namespace {

using State = store::SandboxState;

vm::Size size_of(const store::SandboxRecord& record) {
  return {record.cpus, record.memory_mib, record.disk_mib};
}

}  // namespace

Service::Service(Host& host, Executor executor)
    : host_(host),
      secrets_(host.catalog, host.vault),
      boot_snapshots_(host),
      watchers_(std::move(executor)) {}

Task<> Service::save(Sandbox& sandbox, State state) {
  sandbox.record_.state = state;
  co_await offload([&, record = sandbox.record_] { host_.catalog.save(record); });
}

BootPlan Service::plan_boot(const std::string& project, const CreateSpec& spec) {
  const auto source = host_.catalog.find_template(project, spec.template_name);
  const auto kernel = current_kernel(host_.catalog);
  if (!source || !kernel) {
    fail(Code::template_not_found, "there is no template {}{}", quote(spec.template_name),
         spec.template_name == CreateSpec().template_name ? " yet: run airlock setup" : "");
  }
  Capacity::measure(host_.layout.data()).require_room_for(spec.size);
  return {*source, *kernel, spec.size};
}

Task<EngineChoice> Service::choose_engine() {
  BootPlan plan = co_await offload([&] { return plan_boot(store::kDefaultProject, {.size = kTrialSize}); });
  co_return co_await host_.engines.choose(plan.kernel, [&](const vm::Engine& engine) {
    plan.engine = &engine;
    return try_engine(host_, plan);
  });
}

Task<std::shared_ptr<Sandbox>> Service::create(std::string project, CreateSpec spec) {
  if (spec.name) validate_sandbox_name(*spec.name);
  validate_labels(spec.labels);
  validate_env(spec.env);
  store::SandboxRecord record{.project = project,
                              .id = random_id(kSandboxIdPrefix),
                              .name = spec.name,
                              .created_at = now_ms(),
                              .labels = spec.labels,
                              .env = spec.env,
                              .template_name = spec.template_name,
                              .cpus = spec.size.cpus,
                              .memory_mib = spec.size.memory_mib,
                              .disk_mib = spec.size.disk_mib,
                              .started_by = spec.cold ? store::StartedBy::boot : store::StartedBy::restore,
                              .remove_on_disconnect = spec.remove_on_disconnect,
                              .policy = {spec.allow}};
  BootPlan plan = co_await offload([&] {
    record.bindings = secrets_.bind(project, spec.secrets);
    return plan_boot(project, spec);
  });
  record.image = plan.source.image;
  for (const auto& binding : record.bindings) {
    if (spec.env.contains(binding.env))
      fail(Code::invalid_request, "the variable {} is given both a value and a secret", quote(binding.env));
  }
  const EngineChoice choice = co_await choose_engine();
  plan.engine = choice.engine;
  record.engine = choice.engine->name();
  record.engine_version = choice.engine->version();
  record.kvm = choice.engine->uses_kvm();
  if (!choice.passed_over.empty()) record.fallback_reason = choice.passed_over;

  auto sandbox = std::make_shared<Sandbox>(record, host_.layout.sandboxes() / record.id);
  co_await shield(create_locked(sandbox, plan));
  co_return sandbox;
}

Task<> Service::create_locked(std::shared_ptr<Sandbox> sandbox, BootPlan plan) {
  const auto turn = co_await sandbox->lifecycle_.lock();
  // Listed before its gateway is configured, so that a secret which changes meanwhile reaches it too.
  sandboxes_[sandbox->record_.id] = sandbox;
  if (const auto error = co_await attempt(launch(*sandbox, plan))) {
    co_await tear_down(*sandbox);
    throw Error(*error);
  }
  watchers_.spawn(watch(sandbox));
}

Task<> Service::launch(Sandbox& sandbox, BootPlan plan) {
  co_await save(sandbox, State::creating);
  std::optional<Path> snapshot;
  if (sandbox.record_.started_by == store::StartedBy::restore) snapshot = co_await boot_snapshots_.get(plan);
  co_await offload([&] { fs::create_directory(sandbox.folder_); });
  sandbox.instance_ = co_await Instance::prepare(host_, sandbox.folder_, plan);
  // Side by side, which is safe because a gateway serves nothing until it has its policy.
  const std::string& hostname = sandbox.record_.id;
  co_await both(configure_gateway(sandbox),
                snapshot ? restore(sandbox, *snapshot) : sandbox.instance_->boot(plan, hostname));
  co_await save(sandbox, State::running);
}

Task<> Service::restore(Sandbox& sandbox, Path snapshot) {
  const auto error = co_await attempt(sandbox.instance_->restore(snapshot, sandbox.record_.id));
  if (!error) co_return;
  if (error->code() == Code::bad_peer) co_await offload([&] { boot_snapshots_.discard(snapshot); });
  throw Error(*error);
}

Task<> Service::configure_gateway(Sandbox& sandbox) {
  const auto settings = co_await offload([&, record = sandbox.record_] {
    const Identity identity = host_.authority.issue_intermediate(record.id);
    wire::Configure result{record.policy, secrets_.credentials(record.project, record.bindings),
                           identity.certificate.pem(), identity.key.pem()};
    for (const auto& credential : result.credentials)
      std::ranges::copy(credential.rules, std::back_inserter(result.policy.allow));
    return result;
  });
  co_await sandbox.instance_->shim().call(settings);
}

Task<std::shared_ptr<Sandbox>> Service::find(std::string project, std::string id_or_name) {
  auto found = sandboxes_.find(id_or_name);
  if (found == sandboxes_.end()) {
    const auto record = co_await offload([&] { return host_.catalog.find_sandbox(project, id_or_name); });
    found = record ? sandboxes_.find(record->id) : sandboxes_.end();
  }
  if (found == sandboxes_.end() || found->second->record_.project != project) {
    fail(Code::sandbox_not_found, "there is no sandbox {}: airlock ls shows those that exist",
         quote(id_or_name));
  }
  co_return found->second;
}

Task<store::Page<store::SandboxRecord>> Service::list(std::string project, store::SandboxFilter filter,
                                                      store::PageRequest page) {
  co_return co_await offload([&] { return host_.catalog.list_sandboxes(project, filter, page); });
}

Task<> Service::keep(std::shared_ptr<Sandbox> sandbox) {
  const auto turn = co_await sandbox->lifecycle_.lock();
  if (sandbox->record_.state == State::removing)
    fail(Code::sandbox_not_found, "sandbox {} has been removed", sandbox->record_.id);
  sandbox->record_.remove_on_disconnect = false;
  co_await save(*sandbox, sandbox->record_.state);
}

Task<> Service::remove(std::shared_ptr<Sandbox> sandbox) { return shield(remove_locked(std::move(sandbox))); }

Task<> Service::remove_locked(std::shared_ptr<Sandbox> sandbox) {
  const auto turn = co_await sandbox->lifecycle_.lock();
  if (!sandboxes_.contains(sandbox->record_.id)) co_return;
  // If the disk is too full to note this, removing is what will make room.
  co_await attempt(save(*sandbox, State::removing));
  co_await tear_down(*sandbox);
}

Task<> Service::tear_down(Sandbox& sandbox) {
  sandbox.record_.state = State::removing;
  // Its shim may have been too slow to answer when the daemon started. Without the folder it could never be
  // found.
  if (!sandbox.instance_)
    sandbox.instance_ =
        co_await Instance::find(host_, sandbox.folder_, sandbox.record_.engine, size_of(sandbox.record_));
  if (sandbox.instance_) co_await sandbox.instance_->stop("the sandbox was removed");
  sandbox.ended_.set();
  co_await offload([&] {
    remove_tree(sandbox.folder_);
    host_.catalog.remove_sandbox(sandbox.record_.project, sandbox.record_.id);
  });
  sandboxes_.erase(sandbox.record_.id);
}

Task<> Service::watch(std::shared_ptr<Sandbox> sandbox) {
  co_await sandbox->instance_->shim().exited();
  const auto turn = co_await sandbox->lifecycle_.lock();
  if (sandbox->record_.state == State::running) co_await mark_dead(*sandbox);
}

Task<> Service::mark_dead(Sandbox& sandbox) {
  auto postmortem = co_await offload([&] {
    vm::remove_leftover_cgroups(sandbox.folder_);
    return vm::read_postmortem(sandbox.folder_);
  });
  sandbox.record_.cause_of_death = postmortem.cause;
  sandbox.record_.last_console_lines = std::move(postmortem.console);
  if (sandbox.instance_) sandbox.instance_->agent().cut_off("the sandbox died: " + postmortem.cause);
  sandbox.ended_.set();
  co_await save(sandbox, State::dead);
}

Task<> Service::recover() {
  co_await clear_scratch();
  TaskGroup recoveries(co_await this_executor);
  for (auto& record : co_await offload([&] { return host_.catalog.all_sandboxes(); })) {
    const auto sandbox = std::make_shared<Sandbox>(record, host_.layout.sandboxes() / record.id);
    sandboxes_[record.id] = sandbox;
    recoveries.spawn(recover_one(sandbox));
  }
  co_await recoveries.run_with(recoveries.drain());
}

Task<> Service::clear_scratch() {
  for (const auto& entry : std::vector<Path>{fs::directory_iterator(host_.layout.daemon_scratch()), {}}) {
    if (const auto shim = co_await vm::Shim::find(entry)) co_await shim->stop();
    co_await offload([&] { remove_tree(entry); });
  }
  co_await offload([&] { boot_snapshots_.prune(); });
}

Task<> Service::recover_one(std::shared_ptr<Sandbox> sandbox) {
  const auto turn = co_await sandbox->lifecycle_.lock();
  const auto& record = sandbox->record_;
  // A shim that does not answer is as good as dead.
  co_await attempt(store_result(Instance::find(host_, sandbox->folder_, record.engine, size_of(record)),
                                sandbox->instance_));
  if (record.state == State::creating || record.state == State::removing || record.remove_on_disconnect) {
    co_await tear_down(*sandbox);
  } else if (record.state == State::dead) {
    sandbox->ended_.set();
  } else if (!sandbox->instance_) {
    co_await mark_dead(*sandbox);
  } else {
    watchers_.spawn(watch(sandbox));
    // The last daemon may have died between changing a secret and telling this gateway.
    if (!record.bindings.empty()) co_await configure_gateway(*sandbox);
  }
}

Task<> Service::shut_down() {
  co_await watchers_.stop();
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->instance_) sandbox->instance_->shim().disown();
  }
}

Task<store::SecretRecord> Service::set_secret(std::string project, std::string name, SecretSpec spec) {
  std::optional<store::SecretRecord> secret;
  co_await finally(store_result(offload([&] { return secrets_.set(project, name, spec); }), secret),
                   refresh_holders(project, name));
  co_return std::move(secret).value();
}

Task<> Service::remove_secret(std::string project, std::string name) {
  co_await finally(offload([&] { secrets_.remove(project, name); }), refresh_holders(project, name));
}

Task<store::Page<store::SecretRecord>> Service::list_secrets(std::string project, store::PageRequest page) {
  co_return co_await offload([&] { return host_.catalog.list_secrets(project, page); });
}

Task<> Service::refresh_holders(std::string project, std::string secret) {
  TaskGroup updates(co_await this_executor);
  std::vector<std::string> failures;
  for (const auto& [id, sandbox] : sandboxes_) {
    const auto& record = sandbox->record_;
    if (record.project == project && std::ranges::count(record.bindings, secret, &store::Binding::secret) > 0)
      updates.spawn(refresh_gateway(sandbox, failures));
  }
  co_await updates.drain();
  if (!failures.empty()) {
    fail(Code::unreachable, "the change is stored, but did not reach {}; repeat this call, or remove them",
         join(failures, ", "));
  }
}

Task<> Service::refresh_gateway(std::shared_ptr<Sandbox> sandbox, std::vector<std::string>& failures) {
  const auto turn = co_await sandbox->lifecycle_.lock();
  if (sandbox->record_.state != State::running) co_return;
  if (const auto error = co_await attempt(configure_gateway(*sandbox)))
    failures.push_back(fmt::format("{} ({})", sandbox->record_.id, error->what()));
}

}  // namespace airlock::sandbox
