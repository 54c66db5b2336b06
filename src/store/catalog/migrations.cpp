#include "store/catalog/migrations.h"

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace airlock::store {
namespace {

// `record` is the whole row as JSON. Other columns repeat what is searched by. `seq` orders lists, and is
// their cursor.
constexpr std::array kMigrations{
    R"(
CREATE TABLE projects (name TEXT PRIMARY KEY);
INSERT INTO projects VALUES ('default');

CREATE TABLE host_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sandboxes (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT,
  state TEXT NOT NULL,
  record TEXT NOT NULL,
  UNIQUE (project, name)
);
CREATE INDEX sandboxes_by_state ON sandboxes (state);

CREATE TABLE snapshots (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT,
  sandbox TEXT,
  record TEXT NOT NULL,
  UNIQUE (project, name)
);
CREATE TABLE requests (
  project TEXT NOT NULL REFERENCES projects,
  key TEXT NOT NULL,
  result TEXT NOT NULL UNIQUE,
  created_at INTEGER NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (project, key)
);
CREATE INDEX requests_by_age ON requests (created_at);
CREATE TABLE templates (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  UNIQUE (project, name)
);

CREATE TABLE secrets (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  UNIQUE (project, name)
);

CREATE TABLE api_keys (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT,
  hash TEXT NOT NULL UNIQUE,
  record TEXT NOT NULL,
  UNIQUE (project, name)
);
)",
    R"(
CREATE TABLE policies (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  UNIQUE (project, name)
);
)",
    // Each is in the order of `seq`, so that a page needs no sorting of all rows.
    R"(
CREATE INDEX sandboxes_by_project ON sandboxes (project);
CREATE INDEX snapshots_by_project ON snapshots (project);
)",
    R"(
ALTER TABLE projects ADD COLUMN record TEXT NOT NULL DEFAULT '';
UPDATE projects SET record = json_object('name', name, 'created_at', unixepoch() * 1000);
)",
    // `revision` rises with each change to its row. `position` counts a project's events.
    R"(
ALTER TABLE projects ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE snapshots ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE templates ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE secrets ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE policies ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE api_keys ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
CREATE TABLE events (
  project TEXT NOT NULL,
  position INTEGER NOT NULL,
  record TEXT NOT NULL,
  revision INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (project, position)
);
)",
    // `due_at` is when a suspended sandbox is to be removed. Catalog::rebuild_derived_rows() fills
    // `footprints`.
    R"(
ALTER TABLE sandboxes ADD COLUMN due_at INTEGER;
CREATE INDEX sandboxes_by_due_time ON sandboxes (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE footprints (
  project TEXT NOT NULL,
  owner TEXT NOT NULL,
  sandboxes INTEGER NOT NULL,
  cpus INTEGER NOT NULL,
  memory_mib INTEGER NOT NULL,
  disk_mib INTEGER NOT NULL,
  PRIMARY KEY (project, owner)
) WITHOUT ROWID;
)",
    // `host` is for a cluster. A snapshot's `due_at` is when it is to be removed, and `project_usage` has the
    // sums of `footprints`. Catalog::rebuild_derived_rows() fills both.
    R"(
ALTER TABLE sandboxes ADD COLUMN host TEXT;
ALTER TABLE snapshots ADD COLUMN due_at INTEGER;
ALTER TABLE snapshots ADD COLUMN is_checkpoint INTEGER NOT NULL DEFAULT 0;
CREATE INDEX snapshots_by_due_time ON snapshots (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox);
ALTER TABLE events ADD COLUMN cursor INTEGER NOT NULL DEFAULT 0;
CREATE TABLE project_usage (
  project TEXT PRIMARY KEY,
  sandboxes INTEGER NOT NULL,
  cpus INTEGER NOT NULL,
  memory_mib INTEGER NOT NULL,
  disk_mib INTEGER NOT NULL
);
)",
    // A secret's `due_at` is when its token is to be renewed. `budget_shares` says who is under each budget.
    R"(
ALTER TABLE secrets ADD COLUMN due_at INTEGER;
CREATE INDEX secrets_by_due_time ON secrets (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE budgets (
  id TEXT PRIMARY KEY,
  project TEXT NOT NULL,
  token_limit INTEGER NOT NULL,
  spent INTEGER NOT NULL DEFAULT 0,
  unused_since INTEGER
);
CREATE INDEX unused_budgets ON budgets (unused_since) WHERE unused_since IS NOT NULL;
CREATE TABLE budget_shares (budget TEXT NOT NULL, sandbox TEXT NOT NULL, PRIMARY KEY (budget, sandbox));
CREATE TABLE token_usage (sandbox TEXT PRIMARY KEY, record TEXT NOT NULL, unused_since INTEGER);
CREATE INDEX unused_token_usage ON token_usage (unused_since) WHERE unused_since IS NOT NULL;
)",
    R"(
CREATE TABLE volumes (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  name TEXT NOT NULL,
  record TEXT NOT NULL,
  revision INTEGER NOT NULL DEFAULT 0,
  UNIQUE (project, name)
);
CREATE TABLE volume_readers (version TEXT NOT NULL, sandbox TEXT NOT NULL, PRIMARY KEY (version, sandbox));
CREATE INDEX volume_readers_by_sandbox ON volume_readers (sandbox);
)",
    R"(
CREATE TABLE webhooks (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL REFERENCES projects,
  id TEXT NOT NULL UNIQUE,
  record TEXT NOT NULL
);
CREATE INDEX webhooks_by_project ON webhooks (project, seq);
CREATE TABLE webhook_messages (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  webhook TEXT NOT NULL,
  id TEXT NOT NULL,
  asking_sandbox TEXT,
  attempts INTEGER NOT NULL DEFAULT 0,
  due_at INTEGER NOT NULL,
  queued_at INTEGER NOT NULL,
  record TEXT NOT NULL,
  UNIQUE (webhook, id)
);
CREATE INDEX webhook_messages_by_due_time ON webhook_messages (webhook, due_at, seq);
CREATE INDEX webhook_approvals ON webhook_messages (webhook, asking_sandbox, seq)
  WHERE asking_sandbox IS NOT NULL;
CREATE TABLE usage_records (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL,
  sandbox TEXT NOT NULL UNIQUE,
  changed_at INTEGER NOT NULL,
  removed_at INTEGER,
  record TEXT NOT NULL
);
CREATE INDEX usage_records_by_project ON usage_records (project, seq);
CREATE INDEX usage_records_by_removal ON usage_records (removed_at) WHERE removed_at IS NOT NULL;
)",
    R"(
CREATE TABLE sessions (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL UNIQUE,
  actor TEXT NOT NULL,
  expires_at INTEGER NOT NULL,
  record TEXT NOT NULL
);
CREATE TABLE builds (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  project TEXT NOT NULL,
  id TEXT NOT NULL UNIQUE,
  record TEXT NOT NULL,
  log TEXT NOT NULL
);
CREATE INDEX builds_by_project ON builds (project, seq);
)"};

}  // namespace

std::span<const char* const> sqlite_migrations() { return kMigrations; }

void migrate(Database& database, std::span<const char* const> migrations) {
  database.transaction("schema", [&] {
    const size_t version = database.version();
    if (version > migrations.size()) {
      fail(Code::wrong_state,
           "the catalog has version {}, and this Airlock knows only up to {}: upgrade Airlock", version,
           migrations.size());
    }
    if (version == migrations.size()) return;
    for (const char* script : migrations.subspan(version)) database.run_script(script);
    database.set_version(migrations.size());
  });
}

}  // namespace airlock::store
