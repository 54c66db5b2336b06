#include "audit/repeats.h"

#include "base/json_writer.h"

namespace airlock::audit {
namespace {

// How many are listed in each window: of one text, of one kind, host and method, and in all.
constexpr Duration kWindow = 1min;
constexpr size_t kMostAlike = 10;
constexpr size_t kMostForHost = 100;
constexpr size_t kMostInAll = 2000;

AuditRecord without_measures(AuditRecord record) {
  record.bytes_sent = record.bytes_received = 0;
  record.duration_ms = 0;
  return record;
}

AuditRecord only_host(const AuditRecord& record) {
  return {.kind = record.kind,
          .verdict = record.verdict,
          .host = record.host,
          .port = record.port,
          .tls = record.tls,
          .method = record.method,
          .reason = "there were too many to list"};
}

std::string key_of(const AuditRecord& record) {
  std::string key;
  append_json_object(key, record, JsonFields::changed);
  return key;
}

size_t listed_under(const std::map<std::string, size_t>& listed, const std::string& key) {
  const auto found = listed.find(key);
  return found == listed.end() ? 0 : found->second;
}

}  // namespace

bool Repeats::admit(const AuditRecord& record, SteadyClock::time_point now) {
  if (now - window_start_ >= kWindow) {
    window_start_ = now;
    listed_ = 0;
    by_text_.clear();
    by_host_.clear();
  }
  const std::string text = key_of(without_measures(record));
  const std::string host = key_of(only_host(record));
  if (listed_under(by_text_, text) >= kMostAlike) {
    count(without_measures(record));
  } else if (listed_under(by_host_, host) >= kMostForHost) {
    count(only_host(record));
  } else if (listed_ >= kMostInAll) {
    count_bare(record);
  } else {
    ++listed_;
    ++by_text_[text];
    ++by_host_[host];
    return true;
  }
  return false;
}

void Repeats::count_bare(const AuditRecord& record) {
  count({.kind = record.kind, .verdict = record.verdict, .reason = "there were too many to list"});
}

void Repeats::count(AuditRecord common) {
  const std::string key = key_of(common);
  const auto [entry, is_new] = counts_.try_emplace(key, std::move(common));
  if (!is_new) ++entry->second.count;
}

std::vector<AuditRecord> Repeats::take_counts() {
  std::vector<AuditRecord> records;
  for (auto& [key, record] : std::exchange(counts_, {})) records.push_back(std::move(record));
  return records;
}

}  // namespace airlock::audit
