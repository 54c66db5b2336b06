// Sandboxes, their changes of state, their ports and their figures.
#pragma once

#include "api/common.h"
#include "api/volumes.h"
#include "model/guest.h"
#include "model/lifetime.h"

namespace airlock::api {

// The sandbox is removed once its lease has been neither held nor renewed for this long. 0 is no lease.
// {"minimum": 0}
using LeaseMs = int64_t;

// By default the template's or the snapshot's own, or else 1. {"minimum": 1}
using Cpus = std::optional<uint32_t>;
// By default the template's or the snapshot's own, or else 1024. {"minimum": 192}
using MemoryMib = std::optional<uint64_t>;
// By default the template's or the snapshot's own, or else 8192. {"minimum": 64}
using DiskMib = std::optional<uint64_t>;

// What a new sandbox or a child of a fork has of its own. A child inherits what is absent.
struct SandboxOverrides {
  std::optional<std::string> name;  // A name works wherever the id does.
  StringMap labels;                 // Lists can be filtered by labels. A child's add to its parent's.
  LifetimeChange lifetime;
  // The policy that `allow`, `ask`, `deny` and `secrets` add to. A child's replaces its parent's.
  std::optional<policy::Spec> policy;
  // With no rule and no secret, the sandbox has no network. A child's list replaces its parent's.
  std::optional<std::vector<policy::Entry>> allow;
  // Each secret also allows the rules that it was stored for. A child's list replaces its parent's.
  std::optional<std::vector<policy::BindingSpec>> secrets;
  policy::Rules ask;   // Requests that match are held until someone approves them, even if `allow` matches.
  policy::Rules deny;  // Requests that match are refused, whatever else allows them.
  // Lets a model's provider search, fetch URLs, run code and dial MCP servers for the sandbox. A child
  // inherits this unless it is given `allow` or `policy`.
  bool allow_provider_tools = false;
  // Ports of the host's loopback, which the guest reaches at `host.airlock.internal`. Only the operator may
  // give these, through the Unix socket. A child inherits its parent's unless it is given `allow` or
  // `policy`.
  std::vector<uint16_t> host_ports;
  // How many tokens of models the sandbox and its forks may use in all. A child stays under its parent's
  // budget too. {"minimum": 0}
  std::optional<uint64_t> token_budget;
  // Every command gets these variables. A child's add to its parent's, and do not reach the processes that
  // it has inherited.
  StringMap env;
};
BOOST_DESCRIBE_STRUCT(SandboxOverrides, (),
                      (name, labels, lifetime, policy, allow, secrets, ask, deny, allow_provider_tools,
                       host_ports, token_budget, env))

struct CreateSandbox : SandboxOverrides {
  std::optional<std::string> template_;  // A template's name, or a snapshot's id or name. `base` by default.
  // In place of `template`: a container image, which is imported unless a template has its name.
  std::optional<std::string> image;
  // Where commands start and relative paths lead. By default the image's, or else the user's home.
  std::optional<std::string> workdir;
  // Who commands run as, and who owns what is copied in: `USER[:GROUP]`. By default the image's, or else
  // root.
  std::optional<std::string> user;
  Cpus cpus;
  MemoryMib memory_mib;
  DiskMib disk_mib;
  bool cold = false;                  // Boot afresh instead of restoring a snapshot.
  bool remove_on_disconnect = false;  // Remove the sandbox when the connection that made this call closes.
  LeaseMs lease_ms = 0;
  std::vector<MountVolume> volumes;  // {"maxItems": 4}
};
BOOST_DESCRIBE_STRUCT(CreateSandbox, (SandboxOverrides),
                      (template_, image, workdir, user, cpus, memory_mib, disk_mib, cold,
                       remove_on_disconnect, lease_ms, volumes))

// What is absent stays as it is.
struct UpdateSandbox {
  std::optional<std::string> name;  // An empty name removes the sandbox's name.
  // These are merged with the labels that the sandbox has. Null removes a label.
  std::map<std::string, std::optional<std::string>> labels;
  LifetimeChange lifetime;
  // False lets the sandbox outlive the connection that made it. True is refused.
  std::optional<bool> remove_on_disconnect;
  // A new length for the lease. 0 ends the lease, and keeps the sandbox. {"minimum": 0}
  std::optional<int64_t> lease_ms;
  // A command that is run as root when the lease runs out. Unless it exits with 0, the sandbox is suspended
  // and kept.
  std::optional<Strings> lease_check;
  // A new limit for the sandbox's budget, which holds for all who share that. A sandbox that has none gets
  // one, which counts from now. {"minimum": 0}
  std::optional<uint64_t> token_budget;
};
BOOST_DESCRIBE_STRUCT(UpdateSandbox, (),
                      (name, labels, lifetime, remove_on_disconnect, lease_ms, lease_check, token_budget))

struct ResumeSandbox {
  bool cold = false;  // Boot a suspended or dead sandbox from its disk, without its memory.
};
BOOST_DESCRIBE_STRUCT(ResumeSandbox, (), (cold))

// {"required": ["snapshot"]}
struct RollBackSandbox {
  std::string snapshot;  // The snapshot's id or name.
  bool cold = false;     // Boot the snapshot's disk, without its memory.
};
BOOST_DESCRIBE_STRUCT(RollBackSandbox, (), (snapshot, cold))

struct ForkSandbox {
  std::optional<size_t> count;  // {"minimum": 1, "maximum": 256, "default": 1}
  // In place of `count`: what each child has of its own. {"minItems": 1, "maxItems": 256}
  std::optional<std::vector<SandboxOverrides>> children;
  bool remove_on_disconnect = false;  // Remove the children when this connection closes.
  LeaseMs lease_ms = 0;
};
BOOST_DESCRIBE_STRUCT(ForkSandbox, (), (count, children, remove_on_disconnect, lease_ms))

struct SandboxQuery {
  std::optional<SandboxState> state;
  LabelFilters label;
  bool newest_first = false;
};
BOOST_DESCRIBE_STRUCT(SandboxQuery, (), (state, label, newest_first))

struct RoomQuery {
  // If the host or the project's quota is full, wait up to this long for room, in the order of arrival.
  // {"minimum": 0, "maximum": 86400000}
  int64_t wait_ms = 0;
};
BOOST_DESCRIBE_STRUCT(RoomQuery, (), (wait_ms))

struct RemovalQuery {
  LabelFilters label;  // At least one is required.
};
BOOST_DESCRIBE_STRUCT(RemovalQuery, (), (label))

struct FailedRemoval {
  std::string id;
  ErrorBody error;
};
BOOST_DESCRIBE_STRUCT(FailedRemoval, (), (id, error))

struct RemovedSandboxes {
  Strings removed;  // Their ids.
  std::vector<FailedRemoval> failed;
};
BOOST_DESCRIBE_STRUCT(RemovedSandboxes, (), (removed, failed))

struct LeaseQuery {
  bool hold = false;  // Hold the lease for as long as the reply's stream is open.
};
BOOST_DESCRIBE_STRUCT(LeaseQuery, (), (hold))

struct LeaseEvent {
  std::string type = "held";
};
BOOST_DESCRIBE_STRUCT(LeaseEvent, (), (type))

struct Lifetime {
  int64_t idle_timeout_ms = 0;
  Name<Expiry> on_idle;
  Name<Activity> activity;
  int64_t ttl_ms = 0;
  Name<Expiry> on_deadline;
  std::optional<Time> deadline;
  int64_t checkpoint_every_ms = 0;
};
BOOST_DESCRIBE_STRUCT(Lifetime, (),
                      (idle_timeout_ms, on_idle, activity, ttl_ms, on_deadline, deadline,
                       checkpoint_every_ms))

struct Death {
  std::string cause;
  Strings console;  // The last lines of the guest's console.
  // If its host was lost: its latest snapshot, which it can be rolled back to. Null if it has none.
  std::optional<std::string> last_checkpoint;
  std::optional<Time> last_checkpoint_at;
};
BOOST_DESCRIBE_STRUCT(Death, (), (cause, console, last_checkpoint, last_checkpoint_at))

struct ListedPort {
  uint16_t port = 0;
  bool public_ = false;
  std::optional<std::string> url;  // Without a token.
};
BOOST_DESCRIBE_STRUCT(ListedPort, (), (port, public_, url))

struct BoundSecret : policy::Slots {
  std::string name;
  std::string env;
  std::string placeholder;
  RuleNames rules;  // Empty unless the sandbox may use the secret in fewer places than it was stored for.
};
BOOST_DESCRIBE_STRUCT(BoundSecret, (policy::Slots), (name, env, placeholder, rules))

struct HeaderRule {
  std::string rule;
  std::string header;
  Strings secrets;
};
BOOST_DESCRIBE_STRUCT(HeaderRule, (), (rule, header, secrets))

struct SandboxPolicy {
  std::vector<Name<policy::Entry>> allow;
  RuleNames ask;
  RuleNames deny;
  RuleNames held;  // Ask rules that still hold, since the key that dropped them cannot approve.
  // Whether a model's provider may search, fetch URLs, run code and dial MCP servers for the sandbox.
  bool allow_provider_tools = false;
  std::vector<uint16_t> host_ports;  // The ports of the host's loopback that the sandbox can reach.
  std::vector<BoundSecret> secrets;
  std::vector<HeaderRule> header_rules;  // The headers that the gateway sets, as asked for through E2B's API.
};
BOOST_DESCRIBE_STRUCT(SandboxPolicy, (),
                      (allow, ask, deny, held, allow_provider_tools, host_ports, secrets, header_rules))

BOOST_DEFINE_FIXED_ENUM_CLASS(PauseReason, uint8_t, disk_full)

struct SandboxSummary {
  std::string id;
  std::optional<std::string> name;
  std::string project;
  Name<SandboxState> state;
  // Why Airlock itself has paused the sandbox. It then resumes by itself.
  std::optional<Name<PauseReason>> pause_reason;
  // Why the disk may lack what the guest wrote. Null unless a write has failed on the host.
  std::optional<std::string> damage;
  Time created_at;
  std::string template_;
  std::string template_digest;  // The digest that the template had when the first sandbox was made from it.
  std::optional<std::string> snapshot;  // The snapshot that it was made from, or last rolled back to.
  std::optional<std::string> parent;  // The sandbox that it was forked from, or whose snapshot it came from.
  std::string image_digest;           // The digest of its read-only image.
  StringMap labels;
  StringMap env;
  std::string workdir;
  std::string user;  // Who commands run as by default. Empty for root.
  Strings command;   // The image's ENTRYPOINT and CMD.
  Lifetime lifetime;
  std::vector<ListedPort> ports;  // The ports that have a preview URL.
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
  std::string engine;  // {"enum": ["firecracker", "qemu-kvm", "qemu-emulated"]}
  std::string engine_version;
  std::optional<std::string> fallback_reason;  // Why a better engine was passed over.
  Name<Isolation> isolation;
  Name<StartedBy> started_by;  // How its present guest came to run.
  bool remove_on_disconnect = false;
  int64_t lease_ms = 0;  // 0 if it has no lease.
  // Whether its ports are open to all who can reach the daemon, as E2B's are by default.
  bool public_ports = false;
  std::optional<Death> death;  // Null unless the sandbox is dead.
  // In a cluster, the name of the host that has its guest or its files. Null on a single host, and if it is
  // in the bucket.
  std::optional<std::string> host;
  // Whether it is suspended and stored for good: on a single host on the disk, and in a cluster in the
  // bucket. A cluster stores a dead sandbox's disk too.
  bool durable = false;
  std::vector<MountedVolume> volumes;
};
BOOST_DESCRIBE_STRUCT(SandboxSummary, (),
                      (id, name, project, state, pause_reason, damage, created_at, template_, template_digest,
                       snapshot, parent, image_digest, labels, env, workdir, user, command, lifetime, ports,
                       cpus, memory_mib, disk_mib, engine, engine_version, fallback_reason, isolation,
                       started_by, remove_on_disconnect, lease_ms, public_ports, death, host, durable,
                       volumes))

struct Sandbox : SandboxSummary, SandboxPolicy {};
BOOST_DESCRIBE_STRUCT(Sandbox, (SandboxSummary, SandboxPolicy), ())

// A sandbox in a list.
// {"optional": ["allow", "ask", "deny", "held", "allow_provider_tools", "host_ports", "secrets",
// "header_rules"]}
struct ListedSandbox : Sandbox {
  // True if the policy has more than 100 rules, and its fields are left out. Get the sandbox to see them.
  bool policy_omitted = false;
};
BOOST_DESCRIBE_STRUCT(ListedSandbox, (Sandbox), (policy_omitted))

struct SandboxDetail : Sandbox {
  std::optional<NetworkStatus> network;  // Null unless the sandbox is running.
  TokenUsage tokens;
};
BOOST_DESCRIBE_STRUCT(SandboxDetail, (Sandbox), (network, tokens))

struct ForkResult {
  std::optional<Sandbox> sandbox;
  std::optional<ErrorBody> error;
};
BOOST_DESCRIBE_STRUCT(ForkResult, (), (sandbox, error))

struct ForkResults {
  std::vector<ForkResult> items;  // One for each child, in order.
};
BOOST_DESCRIBE_STRUCT(ForkResults, (), (items))

struct OpenPort {
  std::optional<bool> public_;       // If absent, an open port stays as it is, and a new one is private.
  int64_t token_ttl_ms = 3'600'000;  // {"minimum": 1000}
};
BOOST_DESCRIBE_STRUCT(OpenPort, (), (public_, token_ttl_ms))

struct OpenedPort {
  uint16_t port = 0;
  bool public_ = false;
  std::string url;                   // With the token, if there is one.
  std::optional<std::string> token;  // It also works in the header `X-Airlock-Token`. Null for a public port.
  std::optional<Time> expires_at;
};
BOOST_DESCRIBE_STRUCT(OpenedPort, (), (port, public_, url, token, expires_at))

struct Stats : ResourceFigures {
  std::string id;
  std::optional<std::string> name;
  Name<SandboxState> state;
  Time time;
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
  TokenUsage tokens;
};
BOOST_DESCRIBE_STRUCT(Stats, (ResourceFigures), (id, name, state, time, cpus, memory_mib, disk_mib, tokens))

}  // namespace airlock::api
