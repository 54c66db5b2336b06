#include "gateway/recording.h"

namespace airlock::gateway {

Recording::Recording(Uplink& uplink, AuditRecord record) : uplink_(uplink), record_(std::move(record)) {}

Recording::~Recording() {
  if (!concluded_) record_.reason = "it was cut off before its end";
  record_.duration_ms = elapsed_since(started_).count();
  uplink_.report(id_, /*finished=*/true, record_);
}

Task<> Recording::note_forwarded() {
  if (std::exchange(record_.forwarded, true)) co_return;
  const auto error = co_await attempt(uplink_.report_and_confirm(id_, record_));
  if (!error) co_return;
  record_.forwarded = false;
  throw Error(*error);
}

void Recording::conclude(const std::optional<Error>& error) {
  concluded_ = true;
  if (!error) return;
  const bool malformed = error->code() == Code::invalid_request || error->code() == Code::too_large;
  const bool refusal = error->code() == Code::forbidden || (malformed && !record_.forwarded);
  record_.verdict = refusal ? AuditVerdict::denied : AuditVerdict::failed;
  record_.reason = error->what();
}

}  // namespace airlock::gateway
