#include "shim/egress/audit_spool.h"

#include <algorithm>

#include "base/os/files.h"

namespace airlock::shim {
namespace {

constexpr size_t kMaxAuditText = 1024;
constexpr size_t kMaxRefText = 256;
// Twice the flows, since a record is sent a moment after its flow has ended.
constexpr size_t kMaxUnfinished = 2 * wire::kMaxFlows;

void make_printable(std::string& text, size_t limit) {
  if (!text.empty()) text = printable(shorten(std::move(text), limit));
}

void make_harmless(AuditRecord& record) {
  // A gateway must not be able to speak for a person.
  if (record.kind > AuditKind::request) fail(Code::bad_peer, "it sent a kind of record that is not its own");
  record.time = record.actor = record.action = "";
  record.detail = nullptr;
  record.count = 1;
  record.secrets.resize(std::min<size_t>(record.secrets.size(), 16));
  for (std::string* text : {&record.host, &record.method, &record.path, &record.rule, &record.reason,
                            &record.protocol, &record.approval})
    make_printable(*text, kMaxAuditText);
  for (auto& name : record.secrets) make_printable(name, kMaxAuditText);
  if (record.model) make_printable(*record.model, kMaxAuditText);
  if (!record.refs) return;
  record.refs->resize(std::min(record.refs->size(), wire::kMaxRecordedRefs));
  for (auto& [ref, old_id, new_id] : *record.refs) {
    for (std::string* text : {&ref, &old_id, &new_id}) make_printable(*text, kMaxRefText);
  }
}

}  // namespace

void AuditSpool::record_into(const Path& file) {
  journal_.emplace(log_.emplace(file));
  segment_bytes_ = log_->segment_bytes();
  if (is_full()) chore_added_.notify_all();
}

void AuditSpool::set_limit(uint64_t bytes) {
  limit_bytes_ = bytes;
  if (has_chores()) chore_added_.notify_all();
}

std::optional<Error> AuditSpool::obstacle(std::optional<uint64_t> record) const {
  const auto refusal = [](std::string_view cause) {
    return Error(Code::insufficient_resources,
                 fmt::format("nothing is forwarded that cannot be recorded, and {}", cause));
  };
  if (!log_) return refusal("the sandbox has no audit log");
  if (is_full()) return refusal("the sandbox's audit log is full; the operator can raise --audit-limit");
  if (write_failure_ || (record && !journal_.value().records().contains(*record)))
    return refusal("the sandbox's audit log cannot be written");
  return std::nullopt;
}

void AuditSpool::take(wire::Report report) {
  make_harmless(report.record);
  if (!log_) return;
  report.finished ? finish(report.id, std::move(report.record)) : begin(report.id, std::move(report.record));
}

void AuditSpool::write_taken() {
  if (!log_) return;
  // A log that has failed is tried again as a chore.
  if (!write_failure_) write_queued();
  write_begun();
  if (has_chores()) chore_added_.notify_all();
}

void AuditSpool::begin(uint64_t id, AuditRecord record) {
  if (obstacle()) return;
  const auto count_unfinished = [&] { return journal_.value().records().size() + begun_.size(); };
  // The journal may still have some that are finished.
  if (count_unfinished() >= kMaxUnfinished) write_taken();
  if (count_unfinished() >= kMaxUnfinished) fail(Code::bad_peer, "it has too much under way");
  begun_.emplace_back(id, std::move(record));
}

void AuditSpool::write_begun() {
  try {
    if (!begun_.empty()) journal_.value().add(std::exchange(begun_, {}));
  } catch (const Error& error) {
    write_failure_ = error.what();
  }
}

void AuditSpool::finish(uint64_t id, AuditRecord record) {
  if (std::ranges::any_of(begun_, [&](const auto& entry) { return entry.first == id; })) write_begun();
  const bool has_left = journal_.value().records().contains(id);
  if (!has_left && obstacle()) return repeats_.count_bare(record);
  if (!has_left && record.verdict != AuditVerdict::allowed && !repeats_.admit(record, SteadyClock::now()))
    return;
  queue_.push_back({id, audit::to_line(std::move(record))});
}

void AuditSpool::close_unfinished() {
  if (!journal_) return;
  write_begun();
  for (auto [id, record] : journal_->records()) {
    if (std::ranges::count(queue_, id, &Unwritten::id) > 0) continue;
    record.reason = "it was cut off when the gateway died, so its size is not known";
    queue_.push_back({id, audit::to_line(std::move(record))});
  }
  queue_counts();
  write_queued();
  chore_added_.notify_all();
}

void AuditSpool::queue_counts() {
  for (auto& record : repeats_.take_counts())
    queue_.push_back({std::nullopt, audit::to_line(std::move(record))});
}

void AuditSpool::write_queued() {
  std::string lines;
  for (const Unwritten& each : queue_) lines += each.line;
  size_t written = 0;
  try {
    if (!lines.empty() && log_.value().append(lines, audit::kSegmentBytes, &written)) has_new_segment_ = true;
    write_failure_.reset();
  } catch (const Error& error) {
    if (!std::exchange(write_failure_, error.what()))
      report(fmt::format("traffic is refused: {}", error.what()));
  }
  std::vector<uint64_t> logged;
  for (; !queue_.empty() && queue_.front().line.size() <= written; queue_.pop_front()) {
    written -= queue_.front().line.size();
    if (const auto id = queue_.front().id) logged.push_back(*id);
  }
  journal_.value().remove(logged);
}

bool AuditSpool::has_chores() const {
  return log_ && (has_new_segment_ || repeats_.has_counts() || obstacle());
}

Task<> AuditSpool::do_chores() {
  const audit::Log log = log_.value();
  if (std::exchange(has_new_segment_, false) || is_full()) {
    if (const auto error = co_await attempt(offload([&] { log.compress_segments(); })))
      report(fmt::format("cannot compress the audit log: {}", error->what()));
    // Also when it is full, since the operator may have moved segments away.
    segment_bytes_ = co_await offload([&] { return log.segment_bytes(); });
  }
  if (std::exchange(has_noted_full_, is_full()) != is_full() && is_full()) {
    queue_.push_back(
        {std::nullopt, audit::to_line({.kind = AuditKind::overflow,
                                       .verdict = AuditVerdict::failed,
                                       .reason = "the audit log is full, so all traffic is refused"})});
  }
  if (queue_.empty()) queue_counts();
  write_queued();
}

Task<> AuditSpool::keep_up() {
  for (;;) {
    while (!has_chores()) co_await chore_added_.wait();
    if (!has_new_segment_) co_await sleep_for(1s);
    co_await do_chores();
  }
}

}  // namespace airlock::shim
