// AWS's Signature Version 4. A guest that holds placeholders for STS keys signs with those, so the gateway
// signs again.
#pragma once

#include "net/http/message.h"

namespace airlock::gateway {

bool has_aws_signature(const http::Head& request);

// Replaces the signature with one over the request as it now is. `whole_body` is needed unless the request
// gives its body's digest in a header. Throws `forbidden` for a request that cannot be signed.
void sign_again(http::Head& request, std::optional<std::string_view> whole_body, std::string_view secret_key);

}  // namespace airlock::gateway
