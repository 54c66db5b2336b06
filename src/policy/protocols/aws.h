// Requests that a guest's AWS SDK has signed with placeholders, and their new signatures with the real keys.
// The guest's own signature is never checked: it proves nothing, since the guest may sign what it likes.
#pragma once

#include "net/http/aws_signer.h"
#include "policy/credentials/kinds.h"
#include "policy/request.h"

namespace airlock::policy {

// What a request says of its own signature.
struct AwsSignature {
  // By default, boto3 still presigns URLs with Signature Version 2.
  enum class Form : uint8_t { header, presigned, presigned_version_2 };

  // Empty unless the request has one signature, in one of those forms.
  static std::optional<AwsSignature> find(const http::Head& request);

  bool is_for_s3() const { return http::is_s3_service(service); }

  Form form = Form::header;
  std::string key_id;
  std::string region;
  std::string service;
  std::string time;
  std::vector<std::string> signed_headers;
  std::string session_token;
};

// Whether its query names an access key, as any presigned URL's does.
bool has_aws_key_in_query(const http::Head& request);

// Whether a new signature needs the digest of the whole body, which the head does not give.
bool needs_body_to_sign(const AwsSignature& signature, const http::Head& request);

// The read that S3 makes with the same keys when it copies an object.
struct CopySource {
  Request read;
  // Set if the host's name might stand for one bucket, so that the source is not on that host at all. A rule
  // for the whole host then says nothing of the source.
  bool needs_rule_for_path = false;
};

// Empty unless the request copies an object. Throws `forbidden` if its source cannot be told.
std::optional<CopySource> source_of_copy(const Request& request, const http::Head& head);

// Signs each chunk of an aws-chunked body again. Its length stays the same. Throws invalid_request.
class ChunkSigner {
 public:
  ChunkSigner(http::AwsSigner signer, std::string seed_signature)
      : signer_(std::move(signer)), previous_(std::move(seed_signature)) {}

  // Holds back a chunk until it is whole, since its signature comes before it.
  std::string feed(std::string_view input);
  // Throws if the body cannot end here.
  void finish() const;

 private:
  void read_line(std::string& output);
  void write_chunk(std::string& output);

  http::AwsSigner signer_;
  std::string previous_;
  std::string line_;
  std::optional<size_t> chunk_size_;  // While a chunk is being read. `line_` then has the text of its size.
  std::string chunk_;
  bool has_last_chunk_ = false;
  std::string trailers_;
};

struct NewAwsSignature {
  std::string signature;
  std::optional<ChunkSigner> chunks;  // The body has to pass through this, if there is one.
};

// Replaces the signature, the key's id and the session token. `whole_body` is read only if
// needs_body_to_sign(). Throws `forbidden` for a request that cannot be signed.
NewAwsSignature sign_again(http::Head& request, const AwsSignature& old, const AwsKeys& keys,
                           std::string_view whole_body);

}  // namespace airlock::policy
