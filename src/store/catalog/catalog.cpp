#include "store/catalog/catalog.h"

#include "base/clock.h"
#include "store/catalog/migrations.h"

namespace airlock::store {
namespace {

using Values = std::vector<Database::Value>;

Database::Value nullable(const std::optional<std::string>& text) {
  return text ? Database::Value(*text) : nullptr;
}

template <class Record>
std::optional<Record> first_record(const std::vector<Database::Row>& rows) {
  if (rows.empty()) return std::nullopt;
  return decode<Record>(rows[0].at(0));
}

// The row has the columns `record` and `revision`.
template <class Record>
Record decode_with_revision(const Database::Row& row) {
  auto record = decode<Record>(row.at(0));
  if constexpr (requires { record.revision; }) record.revision = parse_integer<int64_t>(row.at(1)).value();
  return record;
}

std::vector<SandboxStatus> statuses_where(Database& database, const std::string& condition,
                                          const Values& values) {
  std::vector<SandboxStatus> statuses;
  for (const auto& row :
       database.query("SELECT project, id, state, seq FROM sandboxes WHERE " + condition, values))
    statuses.push_back({row.at(0), row.at(1),
                        from_json<SandboxState>(json::value(row.at(2)), UnknownFields::ignore),
                        parse_integer<int64_t>(row.at(3)).value()});
  return statuses;
}

template <class Record>
Page<Record> page_of(Database& database, std::string_view table, std::string_view condition, Values values,
                     PageRequest request) {
  // One more than asked for, to learn whether there is a next page.
  values.insert(values.end(), {request.after, static_cast<int64_t>(request.limit + 1)});
  auto rows = database.query(
      fmt::format("SELECT record, seq FROM {} WHERE {} AND seq > ? ORDER BY seq LIMIT ?", table, condition),
      values, request.enough_bytes);
  size_t bytes = 0;
  for (const auto& row : rows) bytes += row.at(0).size() + row.at(1).size();
  Page<Record> page;
  if (rows.size() > request.limit || (rows.size() > 1 && bytes > request.enough_bytes)) {
    rows.pop_back();
    page.next = parse_integer<int64_t>(rows.back().at(1));
  }
  for (const auto& row : rows) page.items.push_back(decode<Record>(row.at(0)));
  return page;
}

template <class Record>
std::vector<Record> all_of(Database& database, std::string_view table, std::string_view order = "rowid") {
  std::vector<Record> records;
  for (const auto& row :
       database.query(fmt::format("SELECT record, revision FROM {} ORDER BY {}", table, order)))
    records.push_back(decode_with_revision<Record>(row));
  return records;
}

// The text to store for `record`, in place of the row that `old_rows` has, if it has one.
template <class Record>
std::string encode_over(const std::vector<Database::Row>& old_rows, const Record& record) {
  if (old_rows.empty()) return encode(record);
  const json::value stored = parse_json(old_rows[0].at(0));
  const json::value known = to_json(from_json<Record>(stored, UnknownFields::ignore));
  return to_text(with_unknown_fields(to_json(record), known, stored));
}

// The same for a row that must still be at the revision which `record` was read from.
template <class Record>
std::string encode_over_revision(Database& database, std::string_view table, std::string_view key_column,
                                 const std::string& key, const Record& record) {
  const auto rows =
      database.query(fmt::format("SELECT record FROM {} WHERE {} = ? AND revision = ?", table, key_column),
                     {key, record.revision});
  if (rows.empty())
    fail(Code::wrong_state, "{} was changed or removed by another writer of the catalog", quote(key));
  return encode_over(rows, record);
}

void add_labels(const LabelFilter& labels, std::string& condition, Values& values) {
  for (const auto& [key, value] : labels) {
    condition +=
        " AND EXISTS (SELECT 1 FROM json_each(record, '$.labels') WHERE key = ? AND value = coalesce(?, "
        "value))";
    values.insert(values.end(), {key, nullable(value)});
  }
}

// The owner of a template's footprint. Sandboxes and snapshots go by their ids, which have no space.
std::string template_owner(const std::string& name) { return "template " + name; }

int64_t oldest_remembered_request() { return now_ms() - Duration(24h).count(); }

template <class Record>
void save_by_name(Database& database, std::string_view table, const Record& record) {
  database.transaction([&] {
    const auto old =
        database.query(fmt::format("SELECT record FROM {} WHERE project = ? AND name = ?", table),
                       {record.project, record.name});
    database.query(
        fmt::format("INSERT INTO {} (project, name, record) VALUES (?, ?, ?) ON CONFLICT (project, name) "
                    "DO UPDATE SET record = excluded.record, revision = revision + 1",
                    table),
        {record.project, record.name, encode_over(old, record)});
  });
}

template <class Record>
std::optional<Record> find_by_name(Database& database, std::string_view table,
                                   const Values& project_and_name) {
  return first_record<Record>(database.query(
      fmt::format("SELECT record FROM {} WHERE project = ? AND name = ?", table), project_and_name));
}

bool remove_by_name(Database& database, std::string_view table, const Values& project_and_name) {
  const std::string sql = fmt::format("DELETE FROM {} WHERE project = ? AND name = ? RETURNING seq", table);
  return !database.query(sql, project_and_name).empty();
}

void save_unique(Database& database, std::string_view kind, const std::optional<std::string>& name,
                 std::string_view sql, const Values& values) {
  try {
    database.query(sql, values);
  } catch (const Error& error) {
    if (error.code() != Code::name_taken) throw;
    fail(Code::name_taken, "there is already a {} named {}: remove it, or choose another name", kind,
         quote(name.value_or("")));
  }
}

}  // namespace

Catalog::Catalog(const Path& file) : database_(file) { migrate(database_, catalog_migrations()); }

std::optional<std::string> Catalog::host_setting(const std::string& name) {
  const auto rows = database_.query("SELECT value FROM host_settings WHERE name = ?", {name});
  if (rows.empty()) return std::nullopt;
  return rows[0].at(0);
}

void Catalog::set_host_setting(const std::string& name, const std::string& value) {
  database_.query(
      "INSERT INTO host_settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
      {name, value});
}

void Catalog::copy_to(const Path& file) { database_.query("VACUUM INTO ?", {file.native()}); }

void Catalog::change_with_event(const std::optional<EventRecord>& event,
                                const std::function<void()>& change) {
  database_.transaction([&] {
    change();
    if (event) add_event(*event);
  });
}

void Catalog::add_event(const EventRecord& event) {
  database_.transaction([&] {
    database_.query(
        "INSERT INTO events (project, position, record) "
        "SELECT ?1, coalesce(max(position), 0) + 1, ?2 FROM events WHERE project = ?1",
        {event.project, encode(event)});
    database_.query(
        "DELETE FROM events WHERE project = ?1 AND "
        "position <= (SELECT max(position) FROM events WHERE project = ?1) - ?2",
        {event.project, kKeptEvents});
  });
}

std::vector<EventRecord> Catalog::all_events() {
  return all_of<EventRecord>(database_, "events", "position");
}

void Catalog::recount_footprints() {
  database_.transaction([&] {
    database_.query("DELETE FROM footprints");
    const auto count = [&](const auto& record, const std::string& owner) {
      store_footprint(database_, record.project, owner, footprint_of(record), QuotaCheck::skip);
    };
    for (const auto& sandbox : all_sandboxes()) count(sandbox, sandbox.id);
    for (const auto& snapshot : all_snapshots()) count(snapshot, snapshot.id);
    for (const auto& record : all_templates()) count(record, template_owner(record.name));
  });
}

void Catalog::create_project(const ProjectRecord& project) {
  save_unique(database_, "project", project.name, "INSERT INTO projects (name, record) VALUES (?, ?)",
              {project.name, encode(project)});
}

void Catalog::update(ProjectRecord& project) {
  database_.transaction([&] {
    database_.query(
        "UPDATE projects SET record = ?, revision = revision + 1 WHERE name = ?",
        {encode_over_revision(database_, "projects", "name", project.name, project), project.name});
  });
  ++project.revision;
}

std::vector<ProjectRecord> Catalog::all_projects() { return all_of<ProjectRecord>(database_, "projects"); }

void Catalog::remove_project(const std::string& name) {
  database_.transaction([&] {
    std::vector<std::string> left;
    for (const std::string table :
         {"sandboxes", "snapshots", "templates", "secrets", "policies", "api_keys"}) {
      if (!database_.query("SELECT 1 FROM " + table + " WHERE project = ? LIMIT 1", {name}).empty())
        left.push_back(table == "api_keys" ? "keys" : table);
    }
    if (!left.empty())
      fail(Code::wrong_state, "the project {} still has {}: remove those first", quote(name),
           join(left, ", "));
    database_.query("DELETE FROM requests WHERE project = ?", {name});
    database_.query("DELETE FROM events WHERE project = ?", {name});
    database_.query("DELETE FROM projects WHERE name = ?", {name});
  });
}

void Catalog::create_sandbox(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request) {
  database_.transaction([&] {
    save_unique(database_, "sandbox", sandbox.name,
                "INSERT INTO sandboxes (project, id, name, state, record) VALUES (?, ?, ?, ?, ?)",
                {sandbox.project, sandbox.id, nullable(sandbox.name), std::string(name_of(sandbox.state)),
                 encode(sandbox)});
    store_footprint(database_, sandbox.project, sandbox.id, footprint_of(sandbox), QuotaCheck::enforce);
    if (request && claim_request(*request).result != sandbox.id)
      fail(Code::idempotency_conflict, "this idempotency key was used for another request");
  });
}

void Catalog::update(SandboxRecord& sandbox, const std::optional<EventRecord>& event, QuotaCheck check) {
  change_with_event(event, [&] {
    save_unique(database_, "sandbox", sandbox.name,
                "UPDATE sandboxes SET name = ?, state = ?, record = ?, revision = revision + 1 WHERE id = ?",
                {nullable(sandbox.name), std::string(name_of(sandbox.state)),
                 encode_over_revision(database_, "sandboxes", "id", sandbox.id, sandbox), sandbox.id});
    store_footprint(database_, sandbox.project, sandbox.id, footprint_of(sandbox), check);
  });
  ++sandbox.revision;
}

std::optional<SandboxRecord> Catalog::find_sandbox(const std::string& id) {
  const auto rows = database_.query("SELECT record, revision FROM sandboxes WHERE id = ?", {id});
  if (rows.empty()) return std::nullopt;
  return decode_with_revision<SandboxRecord>(rows[0]);
}

std::optional<std::string> Catalog::find_sandbox_id(const std::string& project,
                                                    const std::string& id_or_name) {
  const auto rows = database_.query("SELECT id FROM sandboxes WHERE project = ?1 AND (id = ?2 OR name = ?2)",
                                    {project, id_or_name});
  if (rows.empty()) return std::nullopt;
  return rows[0].at(0);
}

std::vector<SandboxStatus> Catalog::list_sandboxes(const std::string& project, int64_t after, size_t limit) {
  return statuses_where(database_, "project = ? AND seq > ? ORDER BY seq LIMIT ?",
                        {project, after, static_cast<int64_t>(limit)});
}

std::vector<SandboxStatus> Catalog::all_sandbox_statuses() { return statuses_where(database_, "true", {}); }

void Catalog::set_due_time(const std::string& id, std::optional<int64_t> time) {
  database_.query("UPDATE sandboxes SET due_at = ?2 WHERE id = ?1 AND due_at IS NOT ?2",
                  {id, time ? Database::Value(*time) : nullptr});
}

std::vector<std::string> Catalog::sandboxes_due_by(int64_t time) {
  std::vector<std::string> ids;
  for (const auto& row : database_.query("SELECT id FROM sandboxes WHERE due_at <= ?", {time}))
    ids.push_back(row.at(0));
  return ids;
}

std::vector<SandboxRecord> Catalog::all_sandboxes() { return all_of<SandboxRecord>(database_, "sandboxes"); }

void Catalog::remove_sandbox(const std::string& project, const std::string& id, RequestKey key,
                             const std::optional<EventRecord>& event) {
  change_with_event(event, [&] {
    if (key == RequestKey::release) database_.query("DELETE FROM requests WHERE result = ?", {id});
    database_.query("DELETE FROM sandboxes WHERE project = ? AND id = ?", {project, id});
    remove_footprint(database_, project, id);
  });
}

void Catalog::save(const SnapshotRecord& snapshot, const std::optional<EventRecord>& event) {
  change_with_event(event, [&] {
    if (snapshot.name && find_template(snapshot.project, *snapshot.name))
      fail(Code::name_taken, "there is already a template named {}: choose another name",
           quote(*snapshot.name));
    save_unique(database_, "snapshot", snapshot.name,
                "INSERT INTO snapshots (project, id, name, sandbox, record) VALUES (?, ?, ?, ?, ?)",
                {snapshot.project, snapshot.id, nullable(snapshot.name), nullable(snapshot.sandbox),
                 encode(snapshot)});
    store_footprint(database_, snapshot.project, snapshot.id, footprint_of(snapshot), QuotaCheck::enforce);
  });
}

std::optional<SnapshotRecord> Catalog::find_snapshot(const std::string& project,
                                                     const std::string& id_or_name) {
  return first_record<SnapshotRecord>(database_.query(
      "SELECT record FROM snapshots WHERE project = ?1 AND (id = ?2 OR name = ?2)", {project, id_or_name}));
}

Page<SnapshotRecord> Catalog::list_snapshots(const std::string& project, const SnapshotFilter& filter,
                                             PageRequest page) {
  std::string condition = "project = ?";
  Values values{project};
  if (filter.sandbox) {
    condition += " AND sandbox = ?";
    values.emplace_back(*filter.sandbox);
  }
  add_labels(filter.labels, condition, values);
  return page_of<SnapshotRecord>(database_, "snapshots", condition, values, page);
}

std::vector<SnapshotRecord> Catalog::all_snapshots() {
  return all_of<SnapshotRecord>(database_, "snapshots");
}

void Catalog::remove_snapshot(const std::string& project, const std::string& id,
                              const std::optional<EventRecord>& event) {
  change_with_event(event, [&] {
    database_.query("DELETE FROM snapshots WHERE project = ? AND id = ?", {project, id});
    remove_footprint(database_, project, id);
  });
}

std::optional<RequestRecord> Catalog::find_request(const std::string& project, const std::string& key) {
  return first_record<RequestRecord>(
      database_.query("SELECT record FROM requests WHERE project = ? AND key = ? AND created_at >= ?",
                      {project, key, oldest_remembered_request()}));
}

RequestRecord Catalog::claim_request(const RequestRecord& request) {
  std::optional<RequestRecord> earlier;
  database_.transaction([&] {
    earlier = find_request(request.project, request.key);
    if (earlier) return;
    database_.query("DELETE FROM requests WHERE created_at < ?", {oldest_remembered_request()});
    database_.query("INSERT INTO requests VALUES (?, ?, ?, ?, ?)",
                    {request.project, request.key, request.result, request.created_at, encode(request)});
  });
  return earlier.value_or(request);
}

void Catalog::save(const TemplateRecord& record, const std::optional<EventRecord>& event) {
  change_with_event(event, [&] {
    if (!find_template(record.project, record.name) && find_snapshot(record.project, record.name))
      fail(Code::name_taken, "there is already a snapshot named {}: choose another name", quote(record.name));
    save_by_name(database_, "templates", record);
    store_footprint(database_, record.project, template_owner(record.name), footprint_of(record),
                    QuotaCheck::enforce);
  });
}

std::optional<TemplateRecord> Catalog::find_template(const std::string& project, const std::string& name) {
  return find_by_name<TemplateRecord>(database_, "templates",
                                      {name == kBaseTemplate ? kDefaultProject : project, name});
}

Page<TemplateRecord> Catalog::list_templates(const std::string& project, PageRequest page) {
  return page_of<TemplateRecord>(database_, "templates", "(project = ? OR name = ?)",
                                 {project, kBaseTemplate}, page);
}

std::vector<TemplateRecord> Catalog::all_templates() {
  return all_of<TemplateRecord>(database_, "templates");
}

void Catalog::remove_template(const std::string& project, const std::string& name, const EventRecord& event) {
  change_with_event(event, [&] {
    if (!remove_by_name(database_, "templates", {project, name}))
      fail(Code::template_not_found, "there is no template {}: airlock template ls shows those that exist",
           quote(name));
    remove_footprint(database_, project, template_owner(name));
  });
}

void Catalog::save(const SecretRecord& secret) { save_by_name(database_, "secrets", secret); }

std::optional<SecretRecord> Catalog::find_secret(const std::string& project, const std::string& name) {
  return find_by_name<SecretRecord>(database_, "secrets", {project, name});
}

Page<SecretRecord> Catalog::list_secrets(const std::string& project, PageRequest page) {
  return page_of<SecretRecord>(database_, "secrets", "project = ?", {project}, page);
}

bool Catalog::remove_secret(const std::string& project, const std::string& name) {
  return remove_by_name(database_, "secrets", {project, name});
}

std::vector<SecretRecord> Catalog::all_secrets() { return all_of<SecretRecord>(database_, "secrets"); }

void Catalog::save(const PolicyRecord& policy) { save_by_name(database_, "policies", policy); }

std::optional<PolicyRecord> Catalog::find_policy(const std::string& project, const std::string& name) {
  return find_by_name<PolicyRecord>(database_, "policies", {project, name});
}

Page<PolicyRecord> Catalog::list_policies(const std::string& project, PageRequest page) {
  return page_of<PolicyRecord>(database_, "policies", "project = ?", {project}, page);
}

bool Catalog::remove_policy(const std::string& project, const std::string& name) {
  return remove_by_name(database_, "policies", {project, name});
}

void Catalog::save(const KeyRecord& key) {
  save_unique(database_, "key", key.name,
              "INSERT INTO api_keys (project, id, name, hash, record) VALUES (?, ?, ?, ?, ?)",
              {key.project, key.id, nullable(key.name), key.hash, encode(key)});
}

void Catalog::update(const KeyRecord& key) {
  database_.transaction([&] {
    const auto old = database_.query("SELECT record FROM api_keys WHERE id = ?", {key.id});
    database_.query("UPDATE api_keys SET record = ?, revision = revision + 1 WHERE id = ?",
                    {encode_over(old, key), key.id});
  });
}

std::vector<KeyRecord> Catalog::all_keys() { return all_of<KeyRecord>(database_, "api_keys"); }

Page<KeyRecord> Catalog::list_keys(const std::optional<std::string>& project, PageRequest page) {
  return page_of<KeyRecord>(database_, "api_keys", "project = coalesce(?, project)", {nullable(project)},
                            page);
}

void Catalog::remove_key(const std::string& id) {
  database_.query("DELETE FROM api_keys WHERE id = ?", {id});
}

}  // namespace airlock::store
