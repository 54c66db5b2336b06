// What the catalog's files share: records to and from rows.
#pragma once

#include "base/json.h"
#include "model/page.h"
#include "store/catalog/database.h"

namespace airlock::store {

// The text to store for `record`, in place of `old_text`.
template <class Record>
std::string encode_over(std::string_view old_text, const Record& record) {
  const json::value stored = parse_json(old_text);
  const json::value known = to_json(from_json<Record>(stored, UnknownFields::ignore));
  return to_text(with_unknown_fields(to_json(record), known, stored));
}

// Of rows whose first column is `record`.
template <class Record>
std::vector<Record> records_in(const std::vector<Database::Row>& rows) {
  std::vector<Record> records;
  records.reserve(rows.size());
  for (const auto& row : rows) records.push_back(decode<Record>(row.at(0)));
  return records;
}

template <class Record>
std::optional<Record> first_record(const std::vector<Database::Row>& rows) {
  if (rows.empty()) return std::nullopt;
  return decode<Record>(rows[0].at(0));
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
