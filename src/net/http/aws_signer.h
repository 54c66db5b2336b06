// AWS's Signature Version 4.
#pragma once

#include "net/http/message.h"

namespace airlock::http {

inline constexpr std::string_view kAwsAlgorithm = "AWS4-HMAC-SHA256";

struct AwsSigning {
  std::string_view credential;  // KEY_ID/DATE/REGION/SERVICE/aws4_request
  std::string_view secret_key;
  std::vector<std::string> signed_headers;  // In lower case, and sorted.
  std::string payload_digest;
};

// Sets the Authorization header. The request must have its X-Amz-Date.
void sign_for_aws(Head& request, const AwsSigning& signing);

}  // namespace airlock::http
