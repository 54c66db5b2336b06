// What the catalog's files share: records to and from rows.
#pragma once

#include "base/json.h"
#include "model/build.h"
#include "model/page.h"
#include "model/project.h"
#include "model/snapshot.h"
#include "model/template.h"
#include "model/webhook.h"
#include "store/catalog/database.h"
#include "store/vault.h"

namespace airlock::store {

// The lock that a project's transactions take, and the subject of its access changes.
inline std::string project_subject(const std::string& project) { return "project " + project; }
// The subject of the access changes of keys and of sessions.
inline constexpr const char* kKeysSubject = "keys";

// The text to store for `record`, in place of `old_text`.
template <class Record>
std::string encode_over(std::string_view old_text, const Record& record) {
  const json::value stored = parse_json(old_text);
  const json::value known = to_json(from_json<Record>(stored, UnknownFields::ignore));
  return to_text(with_unknown_fields(to_json(record), known, stored));
}

// A cluster seals every record that has more of a user's text than names and labels. A variable, a command, a
// rule's path and an error's message can each hold a token. Sandboxes are sealed too, each under its own id.
template <class Record>
constexpr bool kIsSealed = boost::mp11::mp_contains<
    boost::mp11::mp_list<BuildRecord, EventRecord, PolicyRecord, ProjectRecord, RequestRecord, SecretRecord,
                         SnapshotRecord, TemplateRecord, WebhookMessage, WebhookRecord>,
    Record>::value;
inline constexpr std::string_view kRowPurpose = "catalog row";

// Labels and a project's quota stay readable, for the queries that filter by them and check against it.
template <class Record>
std::string seal_row(const std::optional<Vault>& vault, std::string text) {
  if (!kIsSealed<Record> || !vault) return text;
  json::object row = to_json(vault->seal(text, kRowPurpose)).as_object();
  const json::value record = parse_json(text);
  for (const char* field : {"labels", "quota"}) {
    if (const auto* value = record.as_object().if_contains(field)) row[field] = *value;
  }
  return to_text(row);
}

template <class Record>
std::string open_row(const std::optional<Vault>& vault, const std::string& stored) {
  if (!kIsSealed<Record> || !vault) return stored;
  const auto sealed = decode<Sealed>(stored);
  // The schema makes the row of the default project, before there is a key to seal it with.
  if (std::is_same_v<Record, ProjectRecord> && sealed.key_id.empty()) return stored;
  return vault->open(sealed, kRowPurpose);
}

template <class Record>
std::string new_row(const std::optional<Vault>& vault, const Record& record) {
  return seal_row<Record>(vault, encode(record));
}

// The text to store for `record`, in place of the row `stored`.
template <class Record>
std::string changed_row(const std::optional<Vault>& vault, const std::string& stored, const Record& record) {
  return seal_row<Record>(vault, encode_over(open_row<Record>(vault, stored), record));
}

// Of rows whose first column is `record`.
template <class Record>
std::vector<Record> records_in(const std::vector<Database::Row>& rows,
                               const std::optional<Vault>& vault = {}) {
  std::vector<Record> records;
  records.reserve(rows.size());
  for (const auto& row : rows) records.push_back(decode<Record>(open_row<Record>(vault, row.at(0))));
  return records;
}

template <class Record>
std::optional<Record> first_record(const std::vector<Database::Row>& rows,
                                   const std::optional<Vault>& vault = {}) {
  if (rows.empty()) return std::nullopt;
  return decode<Record>(open_row<Record>(vault, rows[0].at(0)));
}

template <class Record>
Page<Record> page_of(Database& database, const std::optional<Vault>& vault, std::string_view table,
                     std::string_view condition, Database::Values values, PageRequest request) {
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
  for (const auto& row : rows) page.items.push_back(decode<Record>(open_row<Record>(vault, row.at(0))));
  return page;
}

// Deletes all but the newest of the rows that meet a condition, whose parameters must be numbered. Returns
// how many it has deleted.
inline size_t keep_newest(Database& database, std::string_view table, std::string_view condition,
                          const Database::Values& values, int64_t count) {
  const std::string sql = fmt::format(
      "DELETE FROM {0} WHERE {1} AND seq <= (SELECT seq FROM {0} WHERE {1} ORDER BY seq DESC LIMIT 1 OFFSET "
      "{2}) RETURNING seq",
      table, condition, count);
  return database.query(sql, values).size();
}

// Narrows a condition to the rows whose records have these labels.
inline void add_labels(const Database& database, const LabelFilter& labels, std::string& condition,
                       Database::Values& values) {
  for (const auto& [key, value] : labels) {
    condition += fmt::format(
        " AND EXISTS (SELECT 1 FROM {} WHERE key = ? AND value = coalesce(?, value))",
        database.is_shared() ? "json_each_text(record::json -> 'labels')" : "json_each(record, '$.labels')");
    values.insert(values.end(), {key, nullable(value)});
  }
}

// Runs a statement that stores a name.
inline void save_unique(Database& database, std::string_view kind, const std::optional<std::string>& name,
                        std::string_view sql, const Database::Values& values) {
  try {
    database.query(sql, values);
  } catch (const Error& error) {
    if (error.code() != Code::name_taken) throw;
    fail(Code::name_taken, "there is already a {} named {}: remove it, or choose another name", kind,
         quote(name.value_or("")));
  }
}

}  // namespace airlock::store
