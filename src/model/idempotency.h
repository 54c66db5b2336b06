// A client's key for a request that must not be carried out twice.
#pragma once

#include "model/sandbox.h"

namespace airlock {

struct Idempotency {
  std::string key;
  std::string request;  // Any text that is the same for a retry, and for no other request.

  // Throws if the key is malformed.
  RequestRecord record(const std::string& project, const std::string& result, int64_t generation = 0) const;
  // Throws idempotency_conflict unless `earlier` is the same request.
  void require_retry_of(const RequestRecord& earlier) const;
};

// A request as text that a later release will also make of it. The fields are sorted, and those that are
// null, false or empty are left out, as a new field would be.
std::string canonical_text(const json::value& request);

}  // namespace airlock
