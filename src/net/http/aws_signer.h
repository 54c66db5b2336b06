// AWS's Signature Version 4.
#pragma once

#include <string>
#include <vector>

#include "net/http/message.h"

namespace airlock::http {

inline constexpr std::string_view kAwsAlgorithm = "AWS4-HMAC-SHA256";

// Whether the service of that name, as a scope has it, follows S3's own rules for signing.
bool is_s3_service(std::string_view service);
// The path as a signature covers it.
std::string aws_canonical_path(std::string_view path, std::string_view service);
// Such as 20150830T123600Z.
std::string aws_time(int64_t ms);

// Makes the signatures of one request.
class AwsSigner {
 public:
  // `time` is as aws_time() writes it.
  AwsSigner(std::string key_id, std::string_view secret_key, std::string time, std::string_view region,
            std::string_view service);

  // KEY_ID/DATE/REGION/SERVICE/aws4_request
  std::string credential() const { return key_id_ + "/" + scope_; }
  // `header_names` are in lower case, and sorted.
  std::string sign(const Head& request, const std::vector<std::string>& header_names,
                   std::string_view payload_digest) const;
  // Sets the Authorization header, and returns the signature in it.
  std::string authorize(Head& request, const std::vector<std::string>& header_names,
                        std::string_view payload_digest) const;
  // In a streamed body, each signature covers the one before it.
  std::string sign_chunk(std::string_view previous, std::string_view chunk) const;
  std::string sign_trailers(std::string_view previous, std::string_view trailers) const;

 private:
  std::string sign_lines(std::string_view algorithm_suffix, std::string_view lines) const;

  std::string key_id_;
  std::string time_;
  std::string service_;
  std::string scope_;
  std::string signing_key_;
};

}  // namespace airlock::http
