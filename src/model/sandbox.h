// A stored sandbox: what it was asked to be, and its state. docs/formats.md has the rules for stored records.
#pragma once

#include <algorithm>

#include "model/budget.h"
#include "model/host.h"
#include "model/secret.h"
#include "model/template.h"
#include "model/volume.h"

namespace airlock {

BOOST_DEFINE_FIXED_ENUM_CLASS(SandboxState, uint8_t, creating, running, paused, suspended, dead, removing)

// A sandbox in such a state is only its files and its record.
constexpr bool is_at_rest(SandboxState state) {
  return state == SandboxState::suspended || state == SandboxState::dead;
}
BOOST_DEFINE_FIXED_ENUM_CLASS(StartedBy, uint8_t, restore, boot, pool)

// A sandbox's permission to use a secret.
struct SecretBinding {
  std::string secret;
  std::string env;
  std::string placeholder;
  policy::Rules rules;  // Empty for all of the secret's own.
  policy::Slots slots;  // Beside the secret's own.
  // The URLs under which git is given the placeholder as a password. See service/secrets/git_settings.h.
  std::vector<std::string> git_urls;

  // What the secret's kind adds to the environment. In a value, "{}" stands for the placeholder.
  StringMap variables;

  bool operator==(const SecretBinding&) const = default;
};
BOOST_DESCRIBE_STRUCT(SecretBinding, (), (secret, env, placeholder, rules, slots, git_urls, variables))

// A header that the gateway sets on requests.
struct HeaderRule {
  policy::Rules rules;  // Exactly one.
  std::string header;
  Sealed parts;  // See service/secrets/header_rules.h.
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
  int64_t checkpoint_every_ms = 0;
};
BOOST_DESCRIBE_STRUCT(Lifetime, (),
                      (idle_timeout_ms, on_idle, activity, ttl_ms, on_deadline, deadline,
                       checkpoint_every_ms))

// A port that has a preview URL.
struct Preview {
  uint16_t port = 0;
  bool public_ = false;
  std::string key;  // Signs its tokens.
};
BOOST_DESCRIBE_STRUCT(Preview, (), (port, public_, key))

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

// The snapshot that a sandbox could go back to.
struct Checkpoint {
  std::string snapshot;
  int64_t taken_at = 0;
};
BOOST_DESCRIBE_STRUCT(Checkpoint, (), (snapshot, taken_at))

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
  LayerDigests upper_layers;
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
  std::vector<SecretBinding> bindings;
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
  ImageDefaults defaults;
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
  // Each call to a model is charged to all of these. The last is its own, or that of its nearest ancestor.
  std::vector<BudgetShare> budgets;
  VolumeMounts volumes;
  std::optional<Checkpoint> last_checkpoint;  // Its latest snapshot when its host was lost.
  std::optional<int64_t> guest_started_at;    // Of its latest guest.

  // These are only for a cluster.
  MachineClass machine;
  std::string last_host;      // The host that has made `folder`.
  bool is_in_bucket = false;  // It has no guest, and the bucket has `folder` under that name.
  std::string diff_base;      // The snapshot in the bucket that its guest is most like.
  // Its owner, which alone may change it. This is a column of its row.
  std::optional<std::string> host;
  int64_t revision = 0;  // Of its row in the catalog, which refuses a change that is based on an older one.

  // Whether it goes with its client.
  bool is_temporary() const { return remove_on_disconnect || lease_ms > 0; }

  bool uses_secret(const std::string& secret) const {
    return std::ranges::count(bindings, secret, &SecretBinding::secret) > 0 ||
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
                       damage, commands_frozen, has_guessed_at_token, last_checkpoint, machine, last_host,
                       is_in_bucket, diff_base, budgets, upper_layers, volumes, guest_started_at))

inline MachineSize size_of(const SandboxRecord& sandbox) {
  return {sandbox.cpus, sandbox.memory_mib, sandbox.disk_mib};
}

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

}  // namespace airlock
