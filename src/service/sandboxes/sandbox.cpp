#include "service/sandboxes/sandbox.h"

#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"
#include "model/previews.h"
#include "model/validation.h"
#include "service/secrets/git_settings.h"
#include "service/secrets/secret_variables.h"

namespace airlock::service {
namespace {

// For the calls that only report on a sandbox, which one stalled shim must not hold up.
constexpr Duration kShimTimeout = 2s;

void validate_path(const std::string& path, const std::string& user) {
  if (path.empty()) fail(Code::invalid_request, "'path' is required");
  validate_c_string("the path", path);
  validate_c_string("the user", user);
}

void validate_name_of(std::string_view role, const std::string& name) {
  if (name.size() > 64 || !is_word(name, "-_"))
    fail(Code::invalid_request,
         "a {}'s name must be at most 64 characters, using only letters, digits, - and _", role);
}

void validate_command(const StartCommand& request) {
  constexpr int64_t kLongestTimeoutMs = int64_t{365} * 24 * 3600 * 1000;
  if (request.argv.empty() || request.argv[0].empty())
    fail(Code::invalid_request, "'argv' must start with a program to run");
  for (const auto& argument : request.argv) validate_c_string("an argument", argument);
  validate_c_string("the working directory", request.workdir);
  validate_c_string("the user", request.user);
  validate_env(request.env);
  if (!request.id.empty() && (!request.id.starts_with("cmd") || request.id.size() < 19 ||
                              request.id.size() > 64 || !is_word(request.id, "")))
    fail(Code::invalid_request,
         "a command's id must be 'cmd' followed by 16 to 61 random letters and digits");
  validate_name_of("reader", request.reader);
  if (request.timeout_ms && (*request.timeout_ms <= 0 || *request.timeout_ms > kLongestTimeoutMs)) {
    fail(Code::invalid_request, "the timeout must be between 1 ms and a year; leave it out for none");
  }
}

Task<> refresh_gateway(SandboxHandle sandbox, std::vector<std::string>& failures) {
  const auto error = co_await attempt(sandbox->life().refresh_gateway());
  if (error) failures.push_back(fmt::format("{} ({})", sandbox->record().id, error->what()));
}

class GuestConnection final : public Stream {
 public:
  GuestConnection(Sandbox& sandbox, Transfer transfer) : sandbox_(sandbox), transfer_(std::move(transfer)) {
    transfer_.activity.reset();
  }

  Task<size_t> read_some(std::span<char> buffer) override {
    if (unread_.empty() && !read_all_) {
      unread_ = co_await transfer_->read();
      sandbox_.keep_awake();
      read_all_ = unread_.empty();
      if (read_all_ && wrote_all_) co_await wait_until_closed();
    }
    const size_t count = unread_.copy(buffer.data(), buffer.size());
    unread_.remove_prefix(count);
    co_return count;
  }

  Task<> write(std::string_view bytes) override {
    if (bytes.empty()) co_return;
    const auto activity = sandbox_.keep_awake();
    if (sandbox_.record().state == SandboxState::paused) co_await sandbox_.life().resume({CauseKind::use});
    co_await transfer_->write(bytes);
  }

  Task<> finish() override {
    co_await transfer_->write({});
    wrote_all_ = true;
    if (read_all_) co_await wait_until_closed();
  }

 private:
  // Our own close is a reset, which would discard what the guest has yet to read.
  Task<> wait_until_closed() {
    co_await try_to("close a connection to " + sandbox_.record().id + " in good order",
                    with_timeout(30s, "the guest", transfer_->read()));
  }

  Sandbox& sandbox_;
  Transfer transfer_;
  std::string_view unread_;
  bool read_all_ = false;
  bool wrote_all_ = false;
};

}  // namespace

template <class Request>
Task<typename Request::Reply> Sandbox::begin(const Request& request, Transfer& transfer) {
  transfer.activity = keep_awake();
  const auto access = co_await life_.ensure_running();
  transfer.guest = access.guest;
  transfer.call = co_await access.guest->agent().connect();
  co_return co_await transfer->begin(request);
}

template <class Request>
Task<typename Request::Reply> Sandbox::call(const Request& request) {
  Transfer transfer;
  co_return co_await begin(request, transfer);
}

Task<OutputEvent> Attachment::next(bool follow) const {
  const OutputEvent event = co_await (follow ? output->next_until_exit() : output->next_output());
  if (event.kind == OutputEvent::exit) co_await exits->record(command.id, event.status);
  co_return event;
}

Task<> Sandbox::update(Update change) {
  const auto activity = keep_awake();
  co_await life_.update([&](SandboxRecord& record) {
    if (change.name) record.name = change.name->empty() ? std::nullopt : change.name;
    if (record.name) validate_name("sandbox", *record.name, kSandboxIdPrefix);
    for (const auto& [key, value] : change.labels) {
      record.labels.erase(key);
      if (value) record.labels[key] = *value;
    }
    validate_labels(record.labels);
    record.lifetime = changed(record.lifetime, change.lifetime, now_ms());
    if (change.keep) record.remove_on_disconnect = false;
    if (change.lease_ms.value_or(0) > 0 && record.lease_ms == 0)
      fail(Code::invalid_request,
           "a lease cannot be added later: only the call that makes a sandbox can give it a lease");
    record.lease_ms = change.lease_ms.value_or(record.lease_ms);
    validate_duration("lease_ms", record.lease_ms);
    if (change.lease_check && !change.lease_check->empty()) {
      if (record.lease_ms == 0)
        fail(Code::invalid_request, "'lease_check' can be set only on a sandbox that has a lease");
      validate_command({.argv = *change.lease_check});
      if (encode(change.lease_check).size() > 16 * kKiB)
        fail(Code::invalid_request, "'lease_check' is longer than 16 KiB");
    }
    record.lease_check =
        record.lease_ms > 0 ? change.lease_check.value_or(record.lease_check) : std::vector<std::string>();
  });
}

Task<> Sandbox::set_token_budget(uint64_t limit) {
  validate_token_budget(limit);
  co_await life_.update_access([&](SandboxRecord& record) {
    if (record.budgets.empty()) add_budget(record.budgets, limit);
  });
  co_await shield(finally(store_.query(&store::Catalog::set_budget_limit, record().budgets.back().id, limit),
                          life_.enforce_policy()));
}

Task<TokenUsage> Sandbox::token_usage() const {
  return store_.query(&store::Catalog::token_usage, record().id, record().budgets);
}

Task<> Sandbox::wait_for_change() {
  if (!life_.has_left()) co_await life_.wait_for_change(life_.revision());
  if (life_.has_left()) fail(Code::unavailable, "sandbox {} has moved to another host", record().id);
}

Task<> Sandbox::suspend(const Actor& actor) {
  co_await while_active(life_.suspend(Cause::request_of(actor)));
  co_await life_.make_durable();
}

Task<> Sandbox::while_active(Task<> change) {
  const auto activity = keep_awake();
  co_await std::move(change);
}

Task<> Sandbox::change_client_settings(std::function<void(ClientSettings&)> change) {
  co_await life_.update([&](SandboxRecord& record) {
    ClientSettings settings{record.lifetime, record.e2b};
    change(settings);
  });
}

Task<Preview> Sandbox::open_preview(uint16_t port, std::optional<bool> is_public) {
  Preview preview;
  co_await life_.update_access(
      [&](SandboxRecord& record) { preview = add_preview(record, port, is_public); });
  co_return preview;
}

Task<> Sandbox::close_preview(uint16_t port) {
  co_await life_.update_access([&](SandboxRecord& record) { remove_preview(record, port); });
}

Task<> Sandbox::remove(Actor actor) {
  co_await exits_.record_last();
  co_await life_.remove(Cause::request_of(actor));
}

Task<> Sandbox::change_policy(Actor actor, Grant grant, Change how) {
  const std::string action = how == Change::replace ? "set" : "add";
  const auto refusal = co_await attempt(life_.update_access([&](SandboxRecord& record) {
    const policy::Policy before = record.policy;
    how == Change::replace ? grant.replace_in(record) : grant.add_to(record);
    carry_over_approvals(actor, before, record.policy);
    if (how == Change::answer) policy::add_rules(record.policy.answered, grant.spec.approved);
  }));
  if (refusal && refusal->code() != Code::forbidden) throw Error(*refusal);
  AuditRecord entry =
      actor.audit_record(AuditKind::policy, action, to_json(refusal ? grant.spec : spec_of(record())));
  if (refusal) {
    entry.verdict = AuditVerdict::denied;
    entry.reason = refusal->what();
  }
  // A change that is stored but does not reach the gateway is a change all the same.
  co_await shield(finally(store_.audit().append(record().project, {record().id}, entry),
                          refusal ? yield() : life_.enforce_policy()));
  if (refusal) throw Error(*refusal);
}

StringMap Sandbox::environment() const {
  // No variable is given both a value and a secret, but a value comes before what a secret's kind adds.
  StringMap env = record().env;
  env.merge(environment_of(record().bindings));
  env.insert(record().defaults.env.begin(), record().defaults.env.end());
  for (const auto& preset : record().presets) env.insert(preset.env.begin(), preset.env.end());
  env.merge(git_environment(record()));
  return env;
}

Task<Attachment> Sandbox::start_command(Actor actor, StartCommand request,
                                        std::optional<Idempotency> idempotency) {
  validate_command(request);
  Attachment attachment{.output = {.activity = keep_awake()}, .exits = &exits_};
  // First, since a rollback that is under way changes what follows.
  const auto access = co_await life_.ensure_running();
  request.once = !request.id.empty();
  if (!request.once) request.id = random_id("cmd");
  request.shared_env = environment();
  request.env.insert(request.shared_env->begin(), request.shared_env->end());
  if (request.user.empty()) request.user = record().defaults.user;
  if (!record().workdir.empty() && !request.workdir.starts_with("~/"))
    request.workdir = Path(record().workdir) / request.workdir;
  if (idempotency) {
    const auto ours = idempotency->record(record().project, request.id, record().generation);
    const auto first = co_await store_.query(&store::Catalog::claim_request, ours);
    idempotency->require_retry_of(first);
    if (first.generation != ours.generation) {
      fail(Code::command_not_found,
           "command {} was sent under this idempotency key, and the sandbox has since been rolled back or "
           "booted: use a new key to run the command again",
           first.result);
    }
    request.id = first.result;
    request.once = true;
  }
  // Before it runs, so that its record comes before those of its traffic.
  const json::object detail{{"id", request.id},
                            {"argv", to_json(request.argv)},
                            {"user", request.user},
                            {"workdir", request.workdir}};
  co_await store_.audit().append(record().project, {record().id},
                                 actor.audit_record(AuditKind::command, "exec", detail));
  attachment.output.guest = access.guest;
  attachment.output.call = co_await access.guest->agent().connect();
  attachment.command = co_await attachment.output->begin(request);
  attachment.command.id = request.id;
  exits_.expect(request.id);
  if (request.timeout_ms) attachment.output->give_up_after(Duration(*request.timeout_ms));
  co_return attachment;
}

Task<Attachment> Sandbox::read_output(ReadOutput request) {
  validate_name_of("reader", request.reader);
  Attachment attachment{.exits = &exits_};
  attachment.command = co_await begin(request, attachment.output);
  attachment.command.id = request.id;
  attachment.output->expect_output_from(request.offset);
  co_return attachment;
}

Task<> Sandbox::write_input(WriteInput request, AsyncSource source) {
  validate_name_of("writer", request.writer);
  Transfer transfer;
  co_await begin(request, transfer);
  co_await transfer->upload(std::move(source));
}

Task<> Sandbox::signal(SignalCommand request) { co_await call(request); }

Task<> Sandbox::close_output(std::string command, bool error_stream) {
  co_await call(wire::CloseOutput{command, error_stream});
}

Task<> Sandbox::resize(std::string command, TerminalSize size) {
  co_await call(wire::ResizeTerminal{command, size});
}

Task<CommandInfo> Sandbox::command(std::string id) { co_return co_await call(wire::GetCommand{id}); }

Task<std::vector<CommandInfo>> Sandbox::commands(ListCommands request) {
  co_return (co_await call(request)).items;
}

Task<FileInfo> Sandbox::stat(StatPath request) {
  validate_path(request.path, request.user);
  request.path = Path(record().workdir) / request.path;
  co_return co_await call(request);
}

Task<Transfer> Sandbox::read(ReadPath request) {
  validate_path(request.path, request.user);
  request.path = Path(record().workdir) / request.path;
  Transfer transfer;
  co_await begin(request, transfer);
  co_return transfer;
}

Task<> Sandbox::write(WritePath request, AsyncSource source) {
  if (!request.user.empty() && !request.owner.empty())
    fail(Code::invalid_request, "give 'user' or 'owner', not both");
  validate_path(request.path, request.user);
  // So that the image's commands can change what is brought in.
  if (request.user.empty() && request.owner.empty()) request.owner = record().defaults.user;
  if (!request.in_place) request.path = Path(record().workdir) / request.path;
  Transfer transfer;
  co_await begin(request, transfer);
  // A suspended guest keeps its agent, which may be one that does not flush by itself.
  if (!(co_await transfer->upload(std::move(source))).flushed) co_await call(wire::Flush{});
}

Task<std::vector<Entry>> Sandbox::change_entry(ChangeEntry request) {
  constexpr size_t kMaxListBytes = size_t{32} << 20;
  validate_path(request.path, request.user);
  if (request.action == EntryAction::move) validate_path(request.destination, request.user);
  Transfer transfer;
  co_await begin(request, transfer);
  std::vector<Entry> entries;
  size_t bytes = 0;
  for (auto piece = co_await transfer->read(); !piece.empty(); piece = co_await transfer->read()) {
    const auto batch = wire::decode_message<std::vector<Entry>>({wire::FrameType::message, piece});
    bytes += piece.size() + (batch.size() * sizeof(Entry));
    if (bytes > kMaxListBytes) fail(Code::too_large, "the list is too long: ask for less depth");
    entries.insert(entries.end(), batch.begin(), batch.end());
  }
  if (entries.size() != 1 && request.action != EntryAction::list && request.action != EntryAction::remove)
    fail(Code::bad_peer, "the agent did not describe the file");
  co_return entries;
}

Task<std::string> Sandbox::start_watch(StartWatch request) {
  validate_path(request.path, request.user);
  request.id = random_id("watch");
  co_await call(request);
  co_return request.id;
}

Task<std::vector<FileEvent>> Sandbox::read_watch(std::string id, Duration wait) {
  Transfer transfer{.activity = keep_awake()};
  // A pause must not wait for the reply, as it would for another call's.
  transfer.guest = (co_await life_.ensure_running()).guest;
  transfer.call = co_await transfer.guest->agent().connect();
  co_return (co_await transfer->begin(wire::ReadWatch{id, wait.count()})).items;
}

Task<> Sandbox::stop_watch(std::string id) { co_await call(wire::StopWatch{id}); }

Task<ResourceUse> Sandbox::measure_resources() { co_return co_await call(wire::MeasureResources{}); }

Task<> Sandbox::begin_layer(wire::BeginLayer request) { co_await call(request); }

Task<Transfer> Sandbox::read_layer(wire::ReadLayer request) {
  Transfer transfer;
  co_await begin(request, transfer);
  co_return transfer;
}

Task<ChangeList> Sandbox::changes(std::string after, size_t limit) {
  ChangeList page = co_await call(wire::ListChanges{after, limit});
  // A client follows the pages for as long as there are more.
  if (page.items.size() > limit ||
      (page.more && (page.items.empty() || Path(page.items.back().path) <= Path(after))))
    fail(Code::bad_peer,
         "the agent sent an invalid page of file changes: the page is too long, or does not advance past the "
         "previous page");
  co_return page;
}

Task<std::unique_ptr<Stream>> Sandbox::connect(uint16_t port) {
  Transfer transfer;
  co_await begin(wire::ConnectPort{port}, transfer);
  co_return std::make_unique<GuestConnection>(*this, std::move(transfer));
}

Task<std::optional<NetworkStatus>> Sandbox::network_status() {
  std::optional<NetworkStatus> status;

  if (const auto guest = life_.guest())
    co_await try_to("read the network status of " + record().id,
                    store_result(guest->shim().call(wire::GetNetworkStatus{}, {}, kShimTimeout), status));
  co_return status;
}

Task<ResourceFigures> Sandbox::stats() const {
  wire::VmmUsage usage;
  std::optional<std::string> failure;
  if (const auto guest = life_.guest()) {
    const auto error =
        co_await attempt(store_result(guest->shim().call(wire::MeasureVmm{}, {}, kShimTimeout), usage));
    if (error && life_.guest() == guest) failure = error->what();
  }
  const uint64_t disk = co_await offload(
      [folder = life_.current_folder()] { return allocated_bytes(folder / vm::file::kDisk); });
  co_return ResourceFigures{usage.cpu_ms,     usage.private_bytes,  disk,
                            usage.sent_bytes, usage.received_bytes, failure};
}

std::optional<Due> Sandbox::due() const {
  const auto last_active = std::max(activity_.last_left(), commands_last_ran_);
  return next_due(record(), activity_.count() > 0 ? 0ms : elapsed_since(last_active), now_ms());
}

Task<> Sandbox::ask_about_commands() {
  const auto guest = life_.guest();
  if (record().state != SandboxState::running || record().lifetime.activity != Activity::commands) co_return;
  // A guest that is too busy to answer is not idle.
  wire::Activity activity;
  co_await try_to(
      "ask whether " + record().id + " is idle",
      store_result(with_timeout(10s, "the agent", guest->agent().call(wire::GetActivity{})), activity));
  commands_last_ran_ =
      SteadyClock::now() - std::clamp<Duration>(Duration(activity.quiet_ms), 0ms, std::chrono::days(3650));
}

bool Sandbox::can_be_unloaded() const {
  // The idle clock is in memory, and so are leases and the readers that are still to be released.
  return !needs_timer(record()) && !readers_.has_delayed_releases();
}

Task<> Sandbox::run_expiry_loop() {
  for (auto state = record().state;;) {
    // Commands may have been running until a guest stopped, and it can no longer be asked.
    if (std::exchange(state, record().state) != record().state) keep_awake();
    const uint64_t revision = life_.revision();
    const auto next = due();
    if (!next) {
      co_await life_.wait_for_change(revision);
      continue;
    }
    if (next->in > 0ms) {
      // Not for too long, since a deadline is in the time of a clock that can be set.
      co_await race(life_.wait_for_change(revision), sleep_for(std::clamp<Duration>(next->in, 100ms, 1min)));
      continue;
    }
    if (next->for_idleness) co_await ask_about_commands();
    // A change may have woken it, or brought it commands that have not been asked about.
    const auto still_due = [&] { return life_.revision() == revision ? due() : std::nullopt; };
    if (const auto error = co_await attempt(life_.expire(still_due))) {
      report(fmt::format("cannot {} {}, whose time is up: {}", name_of(next->action), record().id,
                         error->what()));
      co_await race(life_.wait_for_change(life_.revision()), sleep_for(1min));
    }
  }
}

Task<> refresh_gateways(std::vector<SandboxHandle> sandboxes) {
  std::vector<std::string> failures;
  TaskGroup updates(co_await this_executor);
  for (const auto& sandbox : sandboxes) updates.spawn(refresh_gateway(sandbox, failures));
  co_await shield(updates.drain());
  if (!failures.empty()) {
    fail(Code::unreachable,
         "the change is stored, but has not reached {}; the daemon keeps trying. To end their access now, "
         "remove those sandboxes",
         join(failures, ", "));
  }
}

}  // namespace airlock::service
