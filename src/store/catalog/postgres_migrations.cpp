// The schema of a cluster's catalog: the tables that a single host has, and those for hosts, packs and audit
// logs.
#include <array>

#include "store/catalog/migrations.h"

namespace airlock::store {
namespace {

constexpr std::array kPostgresMigrations{
    R"(
CREATE FUNCTION now_ms() RETURNS BIGINT LANGUAGE sql AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT';

CREATE TABLE projects (name TEXT PRIMARY KEY, record TEXT NOT NULL, revision BIGINT NOT NULL DEFAULT 0);
INSERT INTO projects VALUES ('default', json_build_object('name', 'default', 'created_at', now_ms())::TEXT);
CREATE TABLE host_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE sandboxes (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT,
  state TEXT NOT NULL,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  due_at BIGINT,
  host TEXT,
  UNIQUE (project, name)
);
CREATE INDEX ON sandboxes (project, seq);
CREATE INDEX ON sandboxes (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON sandboxes (host) WHERE host IS NOT NULL;
CREATE TABLE snapshots (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT,
  sandbox TEXT,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  due_at BIGINT,
  is_checkpoint BIGINT NOT NULL DEFAULT 0,
  UNIQUE (project, name)
);
CREATE INDEX ON snapshots (project, seq);
CREATE INDEX ON snapshots (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX ON snapshots (sandbox);
CREATE TABLE requests (
  project TEXT NOT NULL REFERENCES projects,
  key TEXT NOT NULL,
  result TEXT NOT NULL UNIQUE,
  created_at BIGINT NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (project, key)
);
CREATE INDEX ON requests (project, created_at);
CREATE TABLE templates (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  UNIQUE (project, name)
);
CREATE TABLE secrets (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  UNIQUE (project, name)
);
CREATE TABLE policies (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  UNIQUE (project, name)
);
CREATE TABLE api_keys (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT,
  hash TEXT NOT NULL UNIQUE,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  UNIQUE (project, name)
);
CREATE TABLE events (
  project TEXT NOT NULL,
  position BIGINT NOT NULL,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  cursor BIGINT NOT NULL,
  PRIMARY KEY (project, position)
);
CREATE INDEX ON events (project, cursor);
CREATE TABLE footprints (
  project TEXT NOT NULL,
  owner TEXT NOT NULL,
  sandboxes BIGINT NOT NULL,
  cpus BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  disk_mib BIGINT NOT NULL,
  PRIMARY KEY (project, owner)
);
CREATE TABLE project_usage (
  project TEXT PRIMARY KEY,
  sandboxes BIGINT NOT NULL,
  cpus BIGINT NOT NULL,
  memory_mib BIGINT NOT NULL,
  disk_mib BIGINT NOT NULL
);

CREATE TABLE hosts (
  id TEXT PRIMARY KEY,
  record TEXT NOT NULL,
  joined_at BIGINT NOT NULL,
  renewed_at BIGINT NOT NULL,
  lease_ends_at BIGINT NOT NULL,
  lost_after BIGINT NOT NULL,
  applied_revision BIGINT NOT NULL,
  is_lost BOOLEAN NOT NULL DEFAULT false,
  is_draining BOOLEAN NOT NULL DEFAULT false
);
CREATE TABLE access_changes (subject TEXT PRIMARY KEY, revision BIGINT NOT NULL);
CREATE INDEX ON access_changes (revision);

CREATE TABLE packs (id TEXT PRIMARY KEY, project TEXT NOT NULL, created_at BIGINT NOT NULL, 
                    is_condemned BOOLEAN NOT NULL DEFAULT false);
CREATE TABLE artifacts (id TEXT PRIMARY KEY, digest TEXT, record TEXT NOT NULL, used_at BIGINT NOT NULL);
CREATE INDEX ON artifacts (digest) WHERE digest IS NOT NULL;
CREATE TABLE artifact_packs (
  artifact TEXT NOT NULL REFERENCES artifacts ON DELETE CASCADE,
  pack TEXT NOT NULL REFERENCES packs,
  PRIMARY KEY (artifact, pack)
);
CREATE INDEX ON artifact_packs (pack);
CREATE TABLE artifact_uses (holder TEXT PRIMARY KEY, artifact TEXT NOT NULL REFERENCES artifacts);
CREATE INDEX ON artifact_uses (artifact);

CREATE TABLE audit_logs (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL,
  id TEXT NOT NULL,
  bytes BIGINT NOT NULL DEFAULT 0,
  stored_bytes BIGINT NOT NULL DEFAULT 0,
  written_at BIGINT NOT NULL,
  removed_at BIGINT,
  name TEXT,
  owner TEXT,
  UNIQUE (project, id)
);
CREATE INDEX ON audit_logs (project, name) WHERE name IS NOT NULL;
CREATE INDEX ON audit_logs (removed_at) WHERE removed_at IS NOT NULL;
CREATE TABLE audit_chunks (
  id TEXT PRIMARY KEY,
  log BIGINT NOT NULL REFERENCES audit_logs ON DELETE CASCADE,
  start BIGINT NOT NULL,
  bytes BIGINT NOT NULL,
  sealed TEXT,
  artifact TEXT REFERENCES artifacts
);
CREATE INDEX ON audit_chunks (log, start);
CREATE INDEX ON audit_chunks (artifact) WHERE artifact IS NOT NULL;
)",
    R"(
ALTER TABLE secrets ADD COLUMN due_at BIGINT;
CREATE INDEX ON secrets (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE budgets (
  id TEXT PRIMARY KEY,
  project TEXT NOT NULL,
  token_limit BIGINT NOT NULL,
  spent BIGINT NOT NULL DEFAULT 0,
  unused_since BIGINT
);
CREATE INDEX ON budgets (unused_since) WHERE unused_since IS NOT NULL;
CREATE TABLE budget_shares (budget TEXT NOT NULL, sandbox TEXT NOT NULL, PRIMARY KEY (budget, sandbox));
CREATE TABLE token_usage (sandbox TEXT PRIMARY KEY, record TEXT NOT NULL, unused_since BIGINT);
CREATE INDEX ON token_usage (unused_since) WHERE unused_since IS NOT NULL;
)",
    R"(
CREATE TABLE volumes (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  revision BIGINT NOT NULL DEFAULT 0,
  UNIQUE (project, name)
);
CREATE INDEX ON volumes (project, seq);
CREATE TABLE volume_readers (version TEXT NOT NULL, sandbox TEXT NOT NULL, PRIMARY KEY (version, sandbox));
CREATE INDEX ON volume_readers (sandbox);
)",
    R"(
CREATE TABLE webhooks (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  record TEXT NOT NULL
);
CREATE INDEX webhooks_by_project ON webhooks (project, seq);
CREATE TABLE webhook_messages (
  seq BIGSERIAL PRIMARY KEY,
  webhook TEXT NOT NULL,
  id TEXT NOT NULL,
  asking_sandbox TEXT,
  attempts BIGINT NOT NULL DEFAULT 0,
  due_at BIGINT NOT NULL,
  queued_at BIGINT NOT NULL,
  record TEXT NOT NULL,
  UNIQUE (webhook, id)
);
CREATE INDEX webhook_messages_by_due_time ON webhook_messages (webhook, due_at, seq);
CREATE INDEX webhook_approvals ON webhook_messages (webhook, asking_sandbox, seq)
  WHERE asking_sandbox IS NOT NULL;
CREATE TABLE usage_records (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL,
  sandbox TEXT NOT NULL UNIQUE,
  changed_at BIGINT NOT NULL,
  removed_at BIGINT,
  record TEXT NOT NULL
);
CREATE INDEX usage_records_by_project ON usage_records (project, seq);
CREATE INDEX usage_records_by_removal ON usage_records (removed_at) WHERE removed_at IS NOT NULL;
)",
    R"(
CREATE TABLE sessions (
  seq BIGSERIAL PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  actor TEXT NOT NULL,
  expires_at BIGINT NOT NULL,
  record TEXT NOT NULL
);
CREATE TABLE builds (
  seq BIGSERIAL PRIMARY KEY,
  project TEXT NOT NULL,
  id TEXT NOT NULL UNIQUE,
  record TEXT NOT NULL,
  log TEXT NOT NULL
);
CREATE INDEX builds_by_project ON builds (project, seq);
)"};

}  // namespace

std::span<const char* const> postgres_migrations() { return kPostgresMigrations; }

}  // namespace airlock::store
