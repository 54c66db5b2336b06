#include "service/events/audit_search.h"

#include <algorithm>

namespace airlock::service {
namespace {

// So that a page comes soon, even if little passes the filter.
constexpr size_t kMostLogsInPage = 500;

}  // namespace

// The cursor of one log is an offset. That of several is "ID.OFFSET".
AuditSearch::AuditSearch(SandboxStore& sandboxes, AuditQuery query, std::string_view after)
    : logs_(sandboxes.audit()), sandboxes_(sandboxes), query_(std::move(query)) {
  if (after.empty()) return;
  const auto [id, offset_text] = query_.log ? Halves{*query_.log, after} : cut(after, '.');
  const auto offset = parse_integer<int64_t>(offset_text.value_or(""));
  if (!offset || *offset < 0) fail(Code::invalid_request, "'after' is not a cursor of this audit log");
  first_log_ = id;
  offsets_[first_log_] = *offset;
}

Task<> AuditSearch::begin_round() {
  co_await sandboxes_.audit().gather(query_.project);
  const auto since = std::max(std::exchange(round_began_at_, now_ms()), query_.filter.since);
  const auto ids = query_.log ? std::vector{*query_.log}
                              : co_await offload([&] { return logs_.ids_in(query_.project, since); });
  for (const auto& id : ids) {
    if (id >= first_log_) unread_.insert(id);
  }
  first_log_.clear();
}

void AuditSearch::read_log(const std::string& id, size_t limit, AuditPage& page) {
  const bool needs_owner = !query_.log || !query_.labels.empty();
  const LogOwner owner = needs_owner ? sandboxes_.owner_of_log(query_.project, id) : LogOwner();
  if (has_labels(owner.labels, query_.labels)) {
    int64_t& offset = offsets_[id];
    audit::Reader reader = logs_.open(query_.project, id, offset, query_.filter);
    for (auto& record : reader.read(limit - page.records.size())) {
      if (!query_.log) {
        record["sandbox"] = id.empty() ? json::value() : json::string(id);
        record["sandbox_name"] = to_json(owner.name);
      }
      page.records.push_back(std::move(record));
    }
    bytes_read_ += reader.offset() - std::exchange(offset, reader.offset());
    if (!reader.is_at_end()) return;
  }
  unread_.erase(id);
}

Task<AuditPage> AuditSearch::read(size_t limit) {
  if (unread_.empty()) co_await begin_round();
  AuditPage page;
  bytes_read_ = 0;
  co_await offload([&] {
    for (size_t logs = 0; !unread_.empty() && page.records.size() < limit && bytes_read_ < kPageBytes &&
                          logs < kMostLogsInPage;
         ++logs)
      read_log(std::string(*unread_.begin()), limit, page);
  });
  if (unread_.empty()) co_return page;
  const std::string& id = *unread_.begin();
  page.next = fmt::format("{}{}", query_.log ? "" : id + ".", offsets_[id]);
  co_return page;
}

}  // namespace airlock::service
