// What the catalog stores. These are kept as JSON, so a member's name is part of the format, and a new member
// needs a default that is right for old rows. Times are milliseconds since 1970.
#pragma once

#include <algorithm>

#include "base/json.h"
#include "policy/spec.h"
#include "store/manifest.h"
#include "store/vault.h"

namespace airlock::store {

inline constexpr const char* kDefaultProject = "default";
inline constexpr const char* kBaseTemplate = "base";

BOOST_DEFINE_FIXED_ENUM_CLASS(SandboxState, uint8_t, creating, running, paused, suspended, dead, removing)
BOOST_DEFINE_FIXED_ENUM_CLASS(StartedBy, uint8_t, restore, boot, pool)

// A sandbox's permission to use a secret.
struct Binding {
  std::string secret;
  std::string env;
  std::string placeholder;
  policy::Rules rules;  // Empty for all of the secret's own.
  policy::Slots slots;  // Beside the secret's own.

  bool operator==(const Binding&) const = default;
};
BOOST_DESCRIBE_STRUCT(Binding, (), (secret, env, placeholder, rules, slots))

// A header that the gateway sets on requests.
struct HeaderRule {
  policy::Rules rules;  // Exactly one.
  std::string header;
  Sealed parts;  // See sandbox/header_rules.h.
  std::vector<std::string> secrets;
  std::string placeholder;  // What an echo of one of them becomes.
};
BOOST_DESCRIBE_STRUCT(HeaderRule, (), (rules, header, parts, secrets, placeholder))

// What a name such as "@pip" stood for when it was given.
struct Preset {
  std::string name;
  policy::Rules rules;
  StringMap env;  // Points the guest's tools at the same places.
};
BOOST_DESCRIBE_STRUCT(Preset, (), (name, rules, env))

BOOST_DEFINE_FIXED_ENUM_CLASS(Expiry, uint8_t, suspend, remove)
// What keeps a sandbox awake, beside calls and port traffic: its commands too, or nothing else.
BOOST_DEFINE_FIXED_ENUM_CLASS(Activity, uint8_t, commands, traffic)

// A duration of 0 is never.
struct Lifetime {
  int64_t idle_timeout_ms = int64_t{15} * 60 * 1000;
  Expiry on_idle = Expiry::suspend;
  Activity activity = Activity::commands;
  int64_t ttl_ms = 0;
  Expiry on_deadline = Expiry::suspend;
  std::optional<int64_t> deadline;
};
BOOST_DESCRIBE_STRUCT(Lifetime, (), (idle_timeout_ms, on_idle, activity, ttl_ms, on_deadline, deadline))

// A port that has a preview URL.
struct Preview {
  uint16_t port = 0;
  bool public_ = false;
  std::string key;  // Signs its tokens.
};
BOOST_DESCRIBE_STRUCT(Preview, (), (port, public_, key))

// What an image says of the commands that run in it.
struct Defaults {
  StringMap env;
  std::string user;     // Empty for root.
  std::string workdir;  // Empty for the user's home.
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;

  std::vector<std::string> command() const {
    std::vector<std::string> argv = entrypoint;
    argv.insert(argv.end(), cmd.begin(), cmd.end());
    return argv;
  }
};
BOOST_DESCRIBE_STRUCT(Defaults, (), (env, user, workdir, entrypoint, cmd))

// What a sandbox has once a client of E2B's API has made it or connected to it.
struct E2bSettings {
  std::string access_token;
  std::string traffic_token;
  std::string template_id;
  std::string user;
  bool public_ports = false;
  bool auto_resume = false;
  bool auto_pause_keeps_memory = true;
  bool paused_without_memory = false;
  std::optional<std::string> request_host;
  std::optional<bool> internet;
  std::vector<std::string> allow_out;
  std::vector<std::string> deny_out;
  std::vector<std::string>
      told_keys;  // The API keys that were given the tokens. Those are void once any is gone.
  // It is removed once it has been suspended for so long, counted from `paused_at`.
  std::optional<int64_t> paused_retention_seconds;
  int64_t paused_at = 0;
};
BOOST_DESCRIBE_STRUCT(E2bSettings, (),
                      (access_token, traffic_token, template_id, user, public_ports, auto_resume,
                       auto_pause_keeps_memory, paused_without_memory, request_host, internet, allow_out,
                       deny_out, told_keys, paused_retention_seconds, paused_at))

struct SandboxRecord {
  std::string project;
  std::string id;
  std::optional<std::string> name;
  SandboxState state = SandboxState::creating;
  int64_t created_at = 0;
  StringMap labels;
  StringMap env;

  std::string template_name;
  std::string image;
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
  std::string engine;
  std::string engine_version;
  bool kvm = false;
  std::optional<std::string> fallback_reason;
  StartedBy started_by = StartedBy::restore;
  bool remove_on_disconnect = false;

  policy::Policy policy;
  std::vector<Preset> presets;
  std::vector<Binding> bindings;
  StringMap placeholders;  // By variable: all that the guest may hold, also those that are no longer bound.

  std::string cause_of_death;
  std::vector<std::string> last_console_lines;
  // The one subfolder that holds it: a machine's, or a snapshot if it is suspended. Saving this name is what
  // makes a change take effect, and any other subfolder is stale and is removed.
  std::string folder;
  std::string kernel;
  std::string workdir;
  std::optional<std::string> parent;  // The sandbox that it was forked from, or whose snapshot it came from.
  std::optional<std::string> snapshot;  // The one that it was made from, or last rolled back to.
  int64_t generation = 0;               // Rises whenever the guest forgets what it has run.
  Lifetime lifetime;
  std::vector<Preview> previews;
  std::string template_digest;
  Defaults defaults;
  std::vector<HeaderRule> header_rules;
  std::optional<E2bSettings> e2b;
  // With a lease, it is removed once no client has held or renewed that for so long. 0 is no lease.
  int64_t lease_ms = 0;
  // A command that must then succeed first. Otherwise the sandbox is kept.
  std::vector<std::string> lease_check;
  std::optional<std::string> damage;  // Why its disk may lack what the guest wrote to it.
  // Of a paused or suspended guest. If not, a copy would run its commands before it had randomness of its
  // own.
  bool commands_frozen = true;
  // If so, its gateways give it no new earned cookies or tokens, with which it could guess further.
  bool has_guessed_at_token = false;

  // Whether it goes with its client.
  bool is_temporary() const { return remove_on_disconnect || lease_ms > 0; }

  bool uses_secret(const std::string& secret) const {
    return std::ranges::count(bindings, secret, &Binding::secret) > 0 ||
           std::ranges::any_of(
               header_rules, [&](const auto& rule) { return std::ranges::count(rule.secrets, secret) > 0; });
  }
  // When its retention ends, if it is suspended and has one.
  std::optional<int64_t> retained_until() const {
    if (state != SandboxState::suspended || !e2b || !e2b->paused_retention_seconds) return std::nullopt;
    return e2b->paused_at + (*e2b->paused_retention_seconds * 1000);
  }
  bool has_guest() const { return state == SandboxState::running || state == SandboxState::paused; }
};
BOOST_DESCRIBE_STRUCT(SandboxRecord, (),
                      (project, id, name, state, created_at, labels, env, template_name, image, cpus,
                       memory_mib, disk_mib, engine, engine_version, kvm, fallback_reason, started_by,
                       remove_on_disconnect, policy, bindings, cause_of_death, last_console_lines, folder,
                       kernel, workdir, parent, snapshot, generation, lifetime, previews, presets,
                       placeholders, template_digest, defaults, header_rules, e2b, lease_ms, lease_check,
                       damage, commands_frozen, has_guessed_at_token))

// What a sandbox takes from the snapshot that it is made from.
struct InheritedConfig {
  std::string template_name;
  StringMap env;
  std::string workdir;
  StringMap placeholders;  // By variable. They grant nothing until that variable is bound again.
  std::string template_digest;
  Defaults defaults;
  std::optional<std::string> damage;
  bool has_guessed_at_token = false;
};
BOOST_DESCRIBE_STRUCT(InheritedConfig, (),
                      (template_name, env, workdir, placeholders, template_digest, defaults, damage,
                       has_guessed_at_token))

struct SnapshotRecord {
  std::string project;
  std::string id;
  std::optional<std::string> name;
  StringMap labels;
  int64_t created_at = 0;
  std::optional<int64_t> expires_at;
  std::optional<std::string> sandbox;  // Empty if it was imported.
  MachineSpec maker;                   // As in its manifest, so that its disk can boot even without that.
  InheritedConfig heritage;
  uint64_t imported_bytes = 0;  // Of its image, kernel and so on, which an imported one shares with nothing.
};
BOOST_DESCRIBE_STRUCT(SnapshotRecord, (),
                      (project, id, name, labels, created_at, expires_at, sandbox, maker, heritage,
                       imported_bytes))

// A create or an exec that came with an idempotency key.
struct RequestRecord {
  std::string project;
  std::string key;
  std::string fingerprint;
  std::string result;      // The id of the sandbox or the command.
  int64_t generation = 0;  // Of the command's sandbox.
  int64_t created_at = 0;
};
BOOST_DESCRIBE_STRUCT(RequestRecord, (), (project, key, fingerprint, result, generation, created_at))

// What makes a template warm. With neither check, it is ready when the command has ended.
struct Start {
  std::vector<std::string> argv;
  std::vector<std::string> ready_argv;
  std::optional<uint16_t> ready_port;
  int64_t timeout_ms = int64_t{5} * 60 * 1000;
};
BOOST_DESCRIBE_STRUCT(Start, (), (argv, ready_argv, ready_port, timeout_ms))

struct TemplateRecord {
  std::string project;
  std::string name;
  std::string image;  // Its SHA-256.
  // Run once before the boot snapshot, so that what it reads is in the memory that all sandboxes share.
  std::vector<std::string> warm_up;
  int64_t created_at = 0;
  std::string registries;  // Where its package managers look, if Airlock built it. See sandbox/presets.h.
  // "sha256:" and that of the manifest that it was imported from, or else of its image and defaults.
  std::string digest;
  uint64_t image_bytes = 0;
  std::optional<std::string> source;  // What it was imported from.
  Defaults defaults;
  std::optional<Start> start;
  std::optional<uint32_t> cpus;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> disk_mib;

  // For the builds that start from it.
  std::vector<std::string> shell;
  bool has_triggers = false;
  std::vector<std::string> triggers;  // What follows each ONBUILD.
  // If it was built: what stands for all its layers, and the keys of its steps in the build cache.
  std::string recipe;
  std::vector<std::string> steps;
  std::string build_id;  // If a client of E2B's API has built it.

  // Release 0.1.0 noted only that an image had some.
  bool lacks_its_triggers() const { return has_triggers && triggers.empty(); }
};
BOOST_DESCRIBE_STRUCT(TemplateRecord, (),
                      (project, name, image, warm_up, created_at, registries, digest, image_bytes, source,
                       defaults, start, cpus, memory_mib, disk_mib, shell, has_triggers, triggers, recipe,
                       steps, build_id))

// Where the daemon reads a secret's value: a file, or else a command.
struct SecretSource {
  std::string id;  // New each time that the secret is set.
  std::optional<std::string> file;
  std::vector<std::string> command;
  int64_t ttl_ms = 0;  // Of each value from the command.
};
BOOST_DESCRIBE_STRUCT(SecretSource, (), (id, file, command, ttl_ms))

struct SecretRecord {
  std::string project;
  std::string name;
  policy::Rules rules;  // With none, only a header rule can use it.
  policy::Slots slots;
  Sealed value;
  int64_t updated_at = 0;
  std::optional<SecretSource> source;
  std::optional<int64_t> expires_at;
  StringMap labels;
  int64_t created_at = 0;
  int64_t version = 0;  // Rises each time that it is set.
};
BOOST_DESCRIBE_STRUCT(SecretRecord, (),
                      (project, name, rules, slots, value, updated_at, source, expires_at, labels, created_at,
                       version))

struct PolicyRecord {
  std::string project;
  std::string name;
  policy::Spec spec;
  int64_t updated_at = 0;
};
BOOST_DESCRIBE_STRUCT(PolicyRecord, (), (project, name, spec, updated_at))

// Each may do all that those before it may. No key has the last.
BOOST_DEFINE_FIXED_ENUM_CLASS(Role, uint8_t, read, use, admin, operator_)

struct KeyRecord {
  std::string project;
  std::string id;
  std::optional<std::string> name;
  std::string hash;
  int64_t created_at = 0;
  Role role = Role::use;
  bool can_approve = false;  // Beside what its role allows.
  std::optional<int64_t> expires_at;
  std::optional<int64_t> last_used_at;
};
BOOST_DESCRIBE_STRUCT(KeyRecord, (),
                      (project, id, name, hash, created_at, role, can_approve, expires_at, last_used_at))

// The most that a project may have at once. What is absent has no limit.
struct Quota {
  std::optional<uint64_t> sandboxes;
  std::optional<uint64_t> cpus;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> disk_mib;
};
BOOST_DESCRIBE_STRUCT(Quota, (), (sandboxes, cpus, memory_mib, disk_mib))

struct ProjectCeiling {
  policy::Spec spec;      // As it was written.
  policy::Ceiling rules;  // With what its presets stood for then.
};
BOOST_DESCRIBE_STRUCT(ProjectCeiling, (), (spec, rules))

struct ProjectRecord {
  std::string name;
  int64_t created_at = 0;
  Quota quota;
  std::optional<ProjectCeiling> ceiling;
};
BOOST_DESCRIBE_STRUCT(ProjectRecord, (), (name, created_at, quota, ceiling))

}  // namespace airlock::store
