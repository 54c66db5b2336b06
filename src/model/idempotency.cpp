#include "model/idempotency.h"

#include "base/clock.h"
#include "base/digest.h"

namespace airlock {

RequestRecord Idempotency::record(const std::string& project, const std::string& result,
                                  int64_t generation) const {
  if (key.empty() || key.size() > 255 || printable(key) != key)
    fail(Code::invalid_request, "an idempotency key needs 1 to 255 bytes of plain text");
  return {project, key, sha256(request), result, generation, now_ms()};
}

void Idempotency::require_retry_of(const RequestRecord& earlier) const {
  if (earlier.fingerprint != sha256(request))
    fail(Code::idempotency_conflict, "the idempotency key {} was used for another request: choose a new one",
         quote(key));
}

}  // namespace airlock
