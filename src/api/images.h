// What sandboxes are made from: snapshots and templates.
#pragma once

#include "api/common.h"
#include "policy/spec.h"

namespace airlock::api {

// The snapshot is removed after this long. 0 is never. {"minimum": 0}
using SnapshotTtlMs = int64_t;

struct CreateSnapshot {
  std::optional<std::string> name;  // A name works wherever the id does.
  StringMap labels;                 // Lists can be filtered by labels.
  SnapshotTtlMs ttl_ms = 0;
};
BOOST_DESCRIBE_STRUCT(CreateSnapshot, (), (name, labels, ttl_ms))

struct ImportSnapshotQuery {
  std::optional<std::string> name;
  Strings label;  // Each is `KEY=VALUE`.
  SnapshotTtlMs ttl_ms = 0;
};
BOOST_DESCRIBE_STRUCT(ImportSnapshotQuery, (), (name, label, ttl_ms))

struct SnapshotQuery {
  std::optional<std::string> sandbox;  // List only the snapshots of the sandbox with this id or name.
  LabelFilters label;
};
BOOST_DESCRIBE_STRUCT(SnapshotQuery, (), (sandbox, label))

struct Snapshot {
  std::string id;
  std::optional<std::string> name;
  StringMap labels;
  Time created_at;
  std::optional<Time> expires_at;
  std::optional<std::string> sandbox;  // Null if the snapshot was imported.
  std::string template_;
  std::string template_digest;  // The digest that the template had when the first sandbox was made from it.
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
  std::string engine;
  std::string engine_version;
  // Why the disk may lack what the guest wrote. Null unless a write has failed on the host.
  std::optional<std::string> damage;
};
BOOST_DESCRIBE_STRUCT(Snapshot, (),
                      (id, name, labels, created_at, expires_at, sandbox, template_, template_digest, cpus,
                       memory_mib, disk_mib, engine, engine_version, damage))

// With `missing`, an image is not fetched if a template already has its name.
BOOST_DEFINE_FIXED_ENUM_CLASS(Pull, uint8_t, missing, always)
// `wait` answers with the template, and `stream` sends events as they happen.
BOOST_DEFINE_FIXED_ENUM_CLASS(ReplyMode, uint8_t, wait, stream)

// {"required": ["username", "password"]}
struct Login {
  std::string username;
  std::string password;
};
BOOST_DESCRIBE_STRUCT(Login, (), (username, password))

// A command that runs, with no network, before the snapshot that sandboxes start from is taken. With neither
// `ready_argv` nor `ready_port`, the snapshot is taken when the command has ended.
struct Start {
  Strings argv;        // By default the image's ENTRYPOINT and CMD.
  Strings ready_argv;  // The guest is ready once this command succeeds.
  // The guest is ready once this port is open. {"minimum": 1, "maximum": 65535}
  std::optional<uint16_t> ready_port;
  // How long to wait for that. {"type": "integer", "minimum": 1000, "maximum": 3600000, "default": 300000}
  std::optional<int64_t> timeout_ms;
};
BOOST_DESCRIBE_STRUCT(Start, (), (argv, ready_argv, ready_port, timeout_ms))

struct TemplateSettings {
  std::optional<std::string> name;  // For an import, by default the image's name, or `local/FILE`.
  std::optional<Start> start;
  std::optional<uint32_t> cpus;        // The default for the template's sandboxes. {"minimum": 1}
  std::optional<uint64_t> memory_mib;  // The default for the template's sandboxes. {"minimum": 192}
  std::optional<uint64_t> disk_mib;    // The default for the template's sandboxes. {"minimum": 64}
  ReplyMode mode = ReplyMode::wait;
};
BOOST_DESCRIBE_STRUCT(TemplateSettings, (), (name, start, cpus, memory_mib, disk_mib, mode))

// {"required": ["source"]}
struct ImportTemplate : TemplateSettings {
  // `[REGISTRY/]NAME[:TAG][@DIGEST]`. The operator can also give an absolute path, alone or after `oci:`,
  // `oci-archive:` or `docker-archive:`.
  std::string source;
  Pull pull = Pull::always;
  std::optional<Login> login;
};
BOOST_DESCRIBE_STRUCT(ImportTemplate, (TemplateSettings), (source, pull, login))

// {"required": ["name", "dockerfile"]}
struct BuildTemplate : TemplateSettings {
  std::string dockerfile;  // The Dockerfile's text.
  StringMap args;
  std::optional<std::string> target;  // The stage to build. By default the last.
  bool no_cache = false;
  Pull pull = Pull::missing;
  std::map<std::string, Login> logins;  // By registry.
  policy::Spec policy;                  // For the RUN steps. By default they have no network.
};
BOOST_DESCRIBE_STRUCT(BuildTemplate, (TemplateSettings),
                      (dockerfile, args, target, no_cache, pull, logins, policy))

struct Template {
  std::string name;
  std::string digest;  // That of the manifest that it was imported from, or else of its files and settings.
  std::optional<std::string> source;  // Null unless it was imported.
  Time created_at;
  std::string image_digest;  // The digest of its read-only image.
  uint64_t image_bytes = 0;
  StringMap env;
  std::string user;
  std::string workdir;
  Strings command;
  std::optional<Start> start;
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
};
BOOST_DESCRIBE_STRUCT(Template, (),
                      (name, digest, source, created_at, image_digest, image_bytes, env, user, workdir,
                       command, start, cpus, memory_mib, disk_mib))

// A build or an import that has ended.
struct Build {
  std::string id;
  std::string template_;
  std::optional<std::string> source;  // The image, if it was an import.
  std::string actor;                  // As in the audit log.
  Time started_at;
  Time ended_at;
  bool succeeded = false;
};
BOOST_DESCRIBE_STRUCT(Build, (), (id, template_, source, actor, started_at, ended_at, succeeded))

struct BuildDetail : Build {
  std::string log;  // Its steps, their output and its error. Of a log over 256 KiB, the middle is left out.
};
BOOST_DESCRIBE_STRUCT(BuildDetail, (Build), (log))

BOOST_DEFINE_FIXED_ENUM_CLASS(TemplateEventType, uint8_t, status, step, output, template_, error)

// One line of an import's or a build's stream. The last has the type `template` or `error`.
struct TemplateEvent {
  Name<TemplateEventType> type;
  IfPresent<std::string> text;  // A status, or a step's instruction.
  IfPresent<size_t> line;       // A step's line in the Dockerfile.
  IfPresent<bool> cached;
  IfPresent<std::string> base64;  // A step's output.
  IfPresent<Template> template_;
  IfPresent<std::string> code;
  IfPresent<std::string> message;
};
BOOST_DESCRIBE_STRUCT(TemplateEvent, (), (type, text, line, cached, base64, template_, code, message))

}  // namespace airlock::api
