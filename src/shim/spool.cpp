#include "shim/spool.h"

#include <algorithm>

#include <unistd.h>

#include "base/units.h"

namespace airlock::shim {
namespace {

constexpr size_t kKeptOutputBytes = 64 * kKiB;
constexpr uint64_t kMaxAuditBytes = 32 * kMiB;
constexpr size_t kMaxAuditText = 1024;

// A full disk must not end the sandbox.
void write_if_possible(int file, std::string_view bytes) {
  [[maybe_unused]] const auto written = ::write(file, bytes.data(), bytes.size());
}

}  // namespace

Task<> spool_output(Fd pipe, Path file, std::function<void(std::string_view)> observe) {
  FdStream input(std::move(pipe));
  const Fd output = open_file(file, O_RDWR | O_CREAT | O_APPEND);
  std::string buffer(16 * kKiB, '\0');
  while (const size_t count = co_await input.read_some(buffer)) {
    const auto piece = std::string_view(buffer).substr(0, count);
    if (observe) observe(piece);
    write_if_possible(output.get(), piece);
    if (::lseek(output.get(), 0, SEEK_END) > static_cast<off_t>(2 * kKeptOutputBytes)) {
      ::lseek(output.get(), -static_cast<off_t>(kKeptOutputBytes), SEEK_END);
      const std::string latest = read_all(output.get(), kKeptOutputBytes);
      if (::ftruncate(output.get(), 0) == 0) write_if_possible(output.get(), latest);
    }
    // A serial port yields single bytes. Letting them gather also caps a flood, at 3 MB/s.
    co_await sleep_for(5ms);
  }
}

// What earlier shims of this sandbox wrote counts against both bounds.
AuditSpool::AuditSpool(const Path& file)
    : file_(open_file(file, O_WRONLY | O_CREAT | O_APPEND)),
      forwarded_bytes_(::lseek(file_.get(), 0, SEEK_END) / 2),
      other_bytes_(forwarded_bytes_) {}

void AuditSpool::take(wire::Report report) {
  wire::AuditRecord& record = report.record;
  // A gateway must not be able to speak for a person.
  if (record.kind > wire::AuditKind::request)
    fail(Code::bad_peer, "it sent a kind of record that is not its own");
  record.actor = record.action = "";
  record.detail = nullptr;
  record.secrets.resize(std::min<size_t>(record.secrets.size(), 16));
  std::vector<std::string*> texts{&record.host,   &record.method,   &record.path,    &record.rule,
                                  &record.reason, &record.protocol, &record.approval};
  for (auto& name : record.secrets) texts.push_back(&name);
  for (std::string* text : texts) *text = printable(text->substr(0, kMaxAuditText));

  unfinished_.erase(report.id);
  if (report.finished) return append(std::move(record));
  // Twice as many, since a record is sent a moment after its flow has ended.
  if (unfinished_.size() >= 2 * wire::kMaxFlows) fail(Code::bad_peer, "it has too much under way");
  // A copy, which has no room left over from all that was cut.
  unfinished_[report.id] = record;
}

void AuditSpool::close_unfinished() {
  for (auto& [id, record] : std::exchange(unfinished_, {})) {
    record.reason = "it was cut off when the gateway died, so its size is not known";
    append(std::move(record));
  }
}

void AuditSpool::append(wire::AuditRecord record) {
  // A flood of refusals must not crowd out the record of what got through.
  uint64_t& used = record.forwarded ? forwarded_bytes_ : other_bytes_;
  if (used > kMaxAuditBytes) return;
  record.time = format_time(now_ms());

  std::string line = encode(record) + "\n";
  used += line.size();
  if (used > kMaxAuditBytes) {
    const std::string kind =
        record.forwarded ? "forwarded requests" : "refusals, connections and DNS queries";
    line +=
        encode(wire::AuditRecord{.time = record.time,
                                 .kind = wire::AuditKind::overflow,
                                 .verdict = wire::AuditVerdict::failed,
                                 .reason = "the audit log is full, so later " + kind + " are not recorded"});
    line += "\n";
  }
  write_if_possible(file_.get(), line);
}

}  // namespace airlock::shim
