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

std::string canonical_text(const json::value& request) {
  std::vector<std::string> parts;
  if (const auto* items = request.if_array()) {
    for (const auto& item : *items) parts.push_back(canonical_text(item));
    return "[" + join(parts, ",") + "]";
  }
  if (!request.is_object()) return to_text(request);
  for (const auto& [name, value] : request.get_object()) {
    const std::string text = canonical_text(value);
    if (!is_one_of(text, {"null", "false", "[]", "{}"}))
      parts.push_back(to_text(json::string(name)) + ":" + text);
  }
  std::ranges::sort(parts);
  return "{" + join(parts, ",") + "}";
}

}  // namespace airlock
