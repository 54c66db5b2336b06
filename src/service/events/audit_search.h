// Reads one audit log, or all the logs of a project one after another, those of removed sandboxes included.
#pragma once

#include "service/sandboxes/sandbox_store.h"

namespace airlock::service {

struct AuditQuery {
  std::string project;
  // The one log to read: a sandbox's id, or an empty one for the project's own. With none, all are read.
  std::optional<std::string> log;
  audit::Filter filter;
  LabelFilter labels;
};

struct AuditPage {
  // When several logs are read, each record has the `sandbox` that it belongs to, and that one's name.
  std::vector<json::object> records;
  std::optional<std::string> next;
};

class AuditSearch {
 public:
  // `after` is an earlier page's `next`, or empty. Throws invalid_request for anything else.
  AuditSearch(SandboxStore& sandboxes, AuditQuery query, std::string_view after);

  // A page can be empty and yet have a `next`. After the last, the next call returns what has been added
  // since.
  Task<AuditPage> read(size_t limit);

 private:
  Task<> begin_round();
  void read_log(const std::string& id, size_t limit, AuditPage& page);

  const AuditLogs& logs_;
  SandboxStore& sandboxes_;
  AuditQuery query_;
  std::string first_log_;
  std::map<std::string, int64_t> offsets_;
  std::optional<int64_t> round_began_at_;
  uint64_t bytes_read_ = 0;       // For this page.
  std::set<std::string> unread_;  // The logs that this round has not read to their ends.
};

}  // namespace airlock::service
