#include "model/idempotency.h"

#include "support.h"

namespace airlock {
namespace {

TEST(CanonicalText, IgnoresTheOrderOfFieldsAndThoseThatAreNotSet) {
  EXPECT_EQ(canonical_text(
                parse_json(R"({"z": [2, 1], "new": false, "a": {"ms": 0, "b": null, "c": {}}, "e": ""})")),
            R"({"a":{"ms":0},"e":"","z":[2,1]})");
}

}  // namespace
}  // namespace airlock
