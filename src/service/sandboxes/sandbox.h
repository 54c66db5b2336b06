// What can be done inside a sandbox. These calls run side by side, wake it if it sleeps, and keep it awake.
#pragma once

#include "model/idempotency.h"
#include "service/sandboxes/command_exits.h"
#include "service/sandboxes/lease.h"
#include "service/sandboxes/lifecycle.h"
#include "service/sandboxes/output_readers.h"

namespace airlock::service {

// The front ends speak of these, and need not know that they are also what goes over the wire.
using node::kPausedForSpace;
using vm::AsyncSource;
using vm::OutputEvent;
using vm::source_of;
using wire::ChangeEntry;
using wire::ChangeList;
using wire::CommandExit;
using wire::CommandInfo;
using wire::Entry;
using wire::EntryAction;
using wire::FileEvent;
using wire::FileInfo;
using wire::ListCommands;
using wire::ReadOutput;
using wire::ReadPath;
using wire::ResourceUse;
using wire::SignalCommand;
using wire::StartCommand;
using wire::StartWatch;
using wire::StatPath;
using wire::WriteInput;
using wire::WritePath;

// A stream from the guest. The Sandbox must be held for as long as it is used.
struct Transfer {
  vm::AgentCall* operator->() const { return call.get(); }

  std::shared_ptr<node::Guest> guest;
  InFlightCounter::Entry activity;
  std::unique_ptr<vm::AgentCall> call;
};

struct Attachment {
  // With `follow`, the output cannot end before the command has. An exit is recorded before it is returned.
  Task<OutputEvent> next(bool follow = true) const;

  CommandInfo command;
  Transfer output;
  CommandExits* exits = nullptr;
};

// What is absent stays as it is.
struct Update {
  std::optional<std::string> name;                           // An empty one is none.
  std::map<std::string, std::optional<std::string>> labels;  // One with no value is removed.
  LifetimeChange lifetime;
  bool keep = false;  // Clears remove_on_disconnect.
  std::optional<int64_t> lease_ms;
  std::optional<std::vector<std::string>> lease_check;
};

// The parts of a record that a front end may change as it likes.
struct ClientSettings {
  Lifetime& lifetime;
  std::optional<E2bSettings>& e2b;
};

class Sandbox {
 public:
  Sandbox(node::Node& node, SandboxStore& store, const GatewaySettings& gateway_settings,
          SandboxRecord record, Quotas::Claim claim)
      : store_(store), life_(node, store, gateway_settings, std::move(record), std::move(claim)) {}

  const SandboxRecord& record() const { return life_.record(); }
  // For the service's own classes. Front ends use the calls below.
  Lifecycle& life() { return life_; }

  // Lifecycle describes these.
  SandboxState visible_state() const { return life_.visible_state(); }
  bool is_paused_for_space() const { return life_.is_paused_for_space(); }
  bool is_removed() const { return life_.is_removed(); }
  bool is_owned() const { return life_.is_owned(); }
  // Throws `unavailable` once the sandbox has left this host.
  Task<> wait_for_change();
  Task<> wait_for_pending_changes() { return life_.wait_for_pending_changes(); }
  // Since its guest's CPU last began to run. It is 0 without a guest.
  Duration running_for() const { return life_.guest() ? life_.guest()->running_for() : 0ms; }

  Task<> pause(const Actor& actor) { return while_active(life_.pause(Cause::request_of(actor))); }
  // In a cluster, it returns once the sandbox is in the bucket.
  Task<> suspend(const Actor& actor);
  Task<> resume(const Actor& actor) {
    return while_active(life_.resume_on_request(Cause::request_of(actor)));
  }
  Task<> boot_from_disk(const Actor& actor) {
    return while_active(life_.boot_from_disk(Cause::request_of(actor)));
  }
  // For a call that needs it to be running, but is no request to resume it.
  Task<> wake(const Actor& actor) { return life_.resume({CauseKind::use, {}, actor.name}); }

  // Keeps it from counting as idle, until the entry is dropped.
  InFlightCounter::Entry keep_awake() { return activity_.enter(); }

  Lease& lease() { return lease_; }
  OutputReaders& readers() { return readers_; }
  CommandExits& exits() { return exits_; }

  // This wakes nothing.
  Task<> update(Update change);
  // Changes the limit of its own or its nearest ancestor's budget, or gives it one. This wakes nothing.
  Task<> set_token_budget(uint64_t limit);
  Task<TokenUsage> token_usage() const;
  // `change` runs under the sandbox's lock, so no other change comes between its reading and its writing.
  Task<> change_client_settings(std::function<void(ClientSettings&)> change);
  // A port that is open already keeps its tokens, and whether it is public unless that is given.
  Task<Preview> open_preview(uint16_t port, std::optional<bool> is_public);
  Task<> close_preview(uint16_t port);
  Task<> remove(Actor actor);
  // An `answer` adds rules that someone has approved in answer to a request.
  enum class Change : uint8_t { replace, add, answer };
  // This wakes nothing, and it waits for no other change. When it returns, nothing that the new policy
  // forbids still moves.
  Task<> change_policy(Actor actor, Grant grant, Change how);

  // Gives the command an id if it has none, and the sandbox's environment under its own. With an id or a key
  // that it has seen, it attaches to that command instead.
  Task<Attachment> start_command(Actor actor, StartCommand request,
                                 std::optional<Idempotency> idempotency = {});
  Task<Attachment> read_output(ReadOutput request);
  Task<> write_input(WriteInput request, AsyncSource source);
  Task<> signal(SignalCommand request);
  Task<> close_output(std::string command, bool error_stream);
  Task<> resize(std::string command, TerminalSize size);
  Task<CommandInfo> command(std::string id);
  Task<std::vector<CommandInfo>> commands(ListCommands request = {});
  // What each command has, under its own.
  StringMap environment() const;

  Task<FileInfo> stat(StatPath request);
  Task<Transfer> read(ReadPath request);
  Task<> write(WritePath request, AsyncSource source);
  Task<ChangeList> changes(std::string after, size_t limit);

  // The entry that it leaves, or those that it lists.
  Task<std::vector<Entry>> change_entry(ChangeEntry request);
  // Returns the watch's id.
  Task<std::string> start_watch(StartWatch request);
  Task<std::vector<FileEvent>> read_watch(std::string id, Duration wait);
  Task<> stop_watch(std::string id);
  Task<ResourceUse> measure_resources();

  // For builds.
  Task<> begin_layer(wire::BeginLayer request);
  Task<Transfer> read_layer(wire::ReadLayer request);

  // A connection to a server in the guest. Its bytes count as activity, but its being open does not.
  Task<std::unique_ptr<Stream>> connect(uint16_t port);

  // Empty unless it has a guest whose shim answers.
  Task<std::optional<NetworkStatus>> network_status();

  // As the host sees it, so this wakes nothing.
  Task<ResourceFigures> stats() const;

  // Of one that has no guest: whether its row in the catalog says all that there is to know of it.
  bool can_be_unloaded() const;

  // Suspends or removes it when its lifetime says so. It never returns.
  Task<> run_expiry_loop();

 private:
  template <class Request>
  Task<typename Request::Reply> begin(const Request& request, Transfer& transfer);
  template <class Request>
  Task<typename Request::Reply> call(const Request& request);
  Task<> while_active(Task<> change);
  std::optional<Due> due() const;
  Task<> ask_about_commands();

  SandboxStore& store_;
  Lifecycle life_;
  InFlightCounter activity_;
  Lease lease_;
  OutputReaders readers_{life_};
  CommandExits exits_{store_.audit(), life_};
  SteadyClock::time_point commands_last_ran_;
};

using SandboxHandle = std::shared_ptr<Sandbox>;
// For reading alone. That of a suspended sandbox may be a copy, which does not follow later changes.
using SandboxView = std::shared_ptr<const Sandbox>;
using SandboxMap = std::map<std::string, SandboxHandle>;  // By id.

// Carries a stored change to each one's gateway. Throws, naming those that it did not reach.
Task<> refresh_gateways(std::vector<SandboxHandle> sandboxes);

}  // namespace airlock::service
