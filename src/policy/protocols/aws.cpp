#include "policy/protocols/aws.h"

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/digest.h"
#include "base/units.h"

namespace airlock::policy {
namespace {

using Form = AwsSignature::Form;

constexpr size_t kMaxChunkBytes = kMiB;
constexpr size_t kMaxChunkLineBytes = 4 * kKiB;
constexpr size_t kSignatureDigits = 64;
constexpr int64_t kLongestVersion2Seconds = 900;
constexpr std::string_view kChunkSignature = "chunk-signature=";
constexpr std::string_view kTrailerSignature = "x-amz-trailer-signature:";
constexpr const char* kDigestName = "X-Amz-Content-Sha256";
constexpr const char* kTokenName = "X-Amz-Security-Token";

// The names and values of a target's query, decoded.
http::Headers parameters_of(std::string_view target) {
  http::Headers parameters;
  for (const auto parameter : split(cut(target, '?').after.value_or(""), '&')) {
    const auto [name, value] = cut(parameter, '=');
    parameters.add(percent_decode(name).value_or(""), percent_decode(value.value_or("")).value_or(""));
  }
  return parameters;
}

void remove_credentials(http::Head& request) {
  const auto [path, query] = cut(request.target, '?');
  std::vector<std::string> kept;
  for (const auto parameter : split(query.value_or(""), '&')) {
    const std::string name = to_lower(percent_decode(cut(parameter, '=').before).value_or(""));
    if (!parameter.empty() &&
        !is_one_of(name, {"awsaccesskeyid", "expires", "signature", "x-amz-credential", "x-amz-signature",
                          "x-amz-signedheaders", "x-amz-security-token"}))
      kept.emplace_back(parameter);
  }
  request.target = fmt::format("{}?{}", path, join(kept, "&"));
}

void add_parameter(http::Head& request, std::string_view name, std::string_view value) {
  if (value.empty()) return;
  if (!cut(request.target, '?').after.value_or("").empty()) request.target += '&';
  request.target += fmt::format("{}={}", name, percent_encode(value));
}

std::string field_of_authorization(std::string_view authorization, std::string_view name) {
  for (const auto part : split(authorization.substr(http::kAwsAlgorithm.size()), ',')) {
    if (const auto [key, value] = cut(trim(part), '='); key == name && value) return std::string(*value);
  }
  return "";
}

std::optional<AwsSignature> version_4(Form form, const std::string& credential,
                                      const std::string& header_names, const http::Headers& fields) {
  // The key's id, the date, the region, the service and a fixed word.
  const auto parts = split(credential, '/');
  AwsSignature signature{.form = form,
                         .time = std::string(fields.get("X-Amz-Date").value_or("")),
                         .session_token = std::string(fields.get(kTokenName).value_or(""))};
  if (parts.size() != 5 || !is_word(credential, "/-_") || !is_word(signature.time, "")) return std::nullopt;
  std::tie(signature.key_id, signature.region, signature.service) = std::tie(parts[0], parts[2], parts[3]);
  for (const auto name : split(header_names, ';')) signature.signed_headers.push_back(to_lower(name));
  return signature;
}

// The guest's choice, without those that the gateway has removed. The host is always among them, so that a
// signature is of no use outside the secret's rules.
std::vector<std::string> headers_to_sign(const http::Head& request, const AwsSignature& old) {
  std::set<std::string> names{"host"};
  for (const auto& header : request.headers) {
    const std::string name = to_lower(header.name);
    if ((std::ranges::count(old.signed_headers, name) > 0 && name != "authorization") ||
        (name.starts_with("x-amz-") && name != "x-amz-user-agent"))
      names.insert(name);
  }
  return {names.begin(), names.end()};
}

std::optional<std::string> stated_digest(const AwsSignature& signature, const http::Head& request) {
  if (signature.form != Form::header && signature.is_for_s3()) return "UNSIGNED-PAYLOAD";
  const auto given = request.headers.get(kDigestName);
  return given ? std::optional(std::string(*given)) : std::nullopt;
}

// Where the bucket's name ends in a host such as BUCKET.s3.REGION.amazonaws.com. It is 0 if the path names
// the bucket.
size_t end_of_bucket(std::string_view host) {
  size_t end = 0;
  for (const char* mark : {".s3.", ".s3-", ".s3express-"}) {
    if (const size_t at = host.rfind(mark); at != std::string_view::npos) end = std::max(end, at);
  }
  return end;
}

// The path with its bucket, and the parameters that S3 counts as a part of it.
std::string version_2_resource(const http::Head& request) {
  const std::string_view host = request.headers.get("Host").value_or("");
  const std::string_view bucket = host.substr(0, end_of_bucket(host));
  std::map<std::string, std::string> subresources;
  for (const auto& [name, value] : parameters_of(request.target)) {
    if (name.starts_with("response-") ||
        is_one_of(name,
                  {"accelerate",  "acl",      "analytics",   "cors",           "delete",       "inventory",
                   "lifecycle",   "location", "logging",     "metrics",        "notification", "object-lock",
                   "partNumber",  "policy",   "replication", "requestPayment", "restore",      "select",
                   "select-type", "tagging",  "torrent",     "uploadId",       "uploads",      "versionId",
                   "versioning",  "versions", "website"}))
      subresources[name] = value;
  }
  std::string text =
      fmt::format("{}{}{}", bucket.empty() ? "" : "/", bucket, cut(request.target, '?').before);
  for (char separator = '?'; const auto& [name, value] : subresources)
    text += fmt::format("{}{}{}{}", std::exchange(separator, '&'), name, value.empty() ? "" : "=", value);
  return text;
}

std::string presign_version_2(http::Head& request, const AwsKeys& keys) {
  // Such a signature does not cover the host. So it must be seen by no server but S3, and not last long.
  const std::string host(cut(request.headers.get("Host").value_or(""), ':').before);
  const bool is_at_aws = contains(host, ".amazonaws.com") || host.ends_with(".aws");
  if (is_at_aws && end_of_bucket(host) == 0 && !host.starts_with("s3.") && !host.starts_with("s3-"))
    fail(Code::forbidden, "only S3 takes a URL that is presigned with Signature Version 2");
  const int64_t expiry =
      parse_integer<int64_t>(parameters_of(request.target).get("Expires").value_or("")).value_or(0);
  remove_credentials(request);
  add_parameter(request, "Expires",
                std::to_string(std::min(expiry, (now_ms() / 1000) + kLongestVersion2Seconds)));
  add_parameter(request, "AWSAccessKeyId", keys.access_key_id);
  add_parameter(request, "x-amz-security-token", keys.session_token);
  const http::Headers parameters = parameters_of(request.target);
  std::map<std::string, std::string> amz_fields;
  for (const http::Headers* fields : {&parameters, &std::as_const(request.headers)}) {
    for (const auto& [name, value] : *fields) {
      if (to_lower(name).starts_with("x-amz-")) amz_fields[to_lower(name)] = value;
    }
  }
  std::vector<std::string> lines{request.method, std::string(request.headers.get("Content-MD5").value_or("")),
                                 std::string(request.headers.get("Content-Type").value_or("")),
                                 std::string(parameters.get("Expires").value_or(""))};
  for (const auto& [name, value] : amz_fields) lines.push_back(fmt::format("{}:{}", name, value));
  lines.push_back(version_2_resource(request));
  std::string signature = to_base64(from_hex(hmac_sha1(keys.secret_access_key, join(lines, "\n"))).value());
  add_parameter(request, "Signature", signature);
  return signature;
}

[[noreturn]] void bad_chunks(std::string_view problem) {
  fail(Code::invalid_request, "its body is signed chunk by chunk, and {}", problem);
}

}  // namespace

bool has_aws_key_in_query(const http::Head& request) {
  const http::Headers parameters = parameters_of(request.target);
  return parameters.get("X-Amz-Credential") || parameters.get("AWSAccessKeyId");
}

std::optional<AwsSignature> AwsSignature::find(const http::Head& request) {
  if (const auto authorization = request.headers.get("Authorization")) {
    if (!authorization->starts_with(fmt::format("{} ", http::kAwsAlgorithm)) ||
        request.headers.count("Authorization") > 1 || has_aws_key_in_query(request))
      return std::nullopt;
    return version_4(Form::header, field_of_authorization(*authorization, "Credential"),
                     field_of_authorization(*authorization, "SignedHeaders"), request.headers);
  }
  const http::Headers parameters = parameters_of(request.target);
  // A server may read another of them than this does.
  if (parameters.count("X-Amz-Credential") + parameters.count("AWSAccessKeyId") > 1) return std::nullopt;
  const auto parameter = [&](std::string_view name) {
    return std::string(parameters.get(name).value_or(""));
  };
  if (parameter("X-Amz-Algorithm") == http::kAwsAlgorithm)
    return version_4(Form::presigned, parameter("X-Amz-Credential"), parameter("X-Amz-SignedHeaders"),
                     parameters);
  if (parameter("AWSAccessKeyId").empty() || parameter("Expires").empty()) return std::nullopt;
  return AwsSignature{.form = Form::presigned_version_2,
                      .key_id = parameter("AWSAccessKeyId"),
                      .service = "s3",
                      .session_token = parameter(kTokenName)};
}

bool needs_body_to_sign(const AwsSignature& signature, const http::Head& request) {
  return request.framing.has_body() && !stated_digest(signature, request);
}

std::optional<CopySource> source_of_copy(const Request& request, const http::Head& head) {
  constexpr const char* kName = "X-Amz-Copy-Source";
  // S3 takes its headers from a query too.
  const http::Headers parameters = parameters_of(head.target);
  const size_t count = head.headers.count(kName) + parameters.count(kName);
  if (count == 0) return std::nullopt;
  const std::string_view given = head.headers.get(kName).value_or(parameters.get(kName).value_or(""));
  std::string decoded = percent_decode(cut(given, '?').before).value_or("");
  if (decoded.starts_with('/')) decoded.erase(0, 1);
  const auto [bucket, key] = cut(decoded, '/');
  std::string path = percent_encode(key.value_or(""));
  replace_all(path, "%2F", "/");
  const std::string authority = request.authority();
  const std::string_view first_label = cut(authority, '.').before;
  size_t end = end_of_bucket(authority);
  if (end == 0 && first_label == bucket) end = bucket.size();
  auto source = Request::for_url(end > 0 ? fmt::format("https://{}{}/{}", bucket, authority.substr(end), path)
                                         : fmt::format("https://{}/{}/{}", authority, bucket, path));
  if (count > 1 || !source || !key || !is_word(bucket, "-._") || !source->path.str().ends_with(path))
    fail(Code::forbidden, "the source of its copy is not of the form BUCKET/KEY, so it cannot be judged");
  const bool is_services_own_name =
      first_label.starts_with("s3-") || is_one_of(first_label, {"s3", "minio", "storage"});
  return CopySource{std::move(*source), end == 0 && !is_services_own_name};
}

NewAwsSignature sign_again(http::Head& request, const AwsSignature& old, const AwsKeys& keys,
                           std::string_view whole_body) {
  request.headers.remove(kTokenName);
  if (old.form == Form::presigned_version_2) return {presign_version_2(request, keys)};

  const std::string digest = stated_digest(old, request).value_or(sha256(whole_body));
  const bool signs_chunks = digest.starts_with("STREAMING-AWS4-HMAC-SHA256-PAYLOAD");
  if (digest.starts_with("STREAMING-AWS4") && !signs_chunks)
    fail(Code::forbidden, "its body is a stream of the kind {}, which the gateway cannot sign",
         quote(digest));
  const std::string time = old.time.empty() ? http::aws_time(now_ms()) : old.time;
  const http::AwsSigner signer(keys.access_key_id, keys.secret_access_key, time, old.region, old.service);
  NewAwsSignature result;
  if (old.form == Form::header) {
    request.headers.set("X-Amz-Date", time);
    if (!keys.session_token.empty()) request.headers.add(kTokenName, keys.session_token);
    result.signature = signer.authorize(request, headers_to_sign(request, old), digest);
  } else {
    const auto names = headers_to_sign(request, old);
    remove_credentials(request);
    add_parameter(request, "X-Amz-Credential", signer.credential());
    add_parameter(request, "X-Amz-SignedHeaders", join(names, ";"));
    add_parameter(request, kTokenName, keys.session_token);
    result.signature = signer.sign(request, names, digest);
    add_parameter(request, "X-Amz-Signature", result.signature);
  }
  if (signs_chunks) result.chunks.emplace(signer, result.signature);
  return result;
}

std::string ChunkSigner::feed(std::string_view input) {
  std::string output;
  while (!input.empty()) {
    if (chunk_size_) {
      // With its line break.
      const size_t whole = *chunk_size_ + 2;
      chunk_ += take_up_to(input, whole - chunk_.size());
      if (chunk_.size() == whole) write_chunk(output);
      continue;
    }
    line_ += take_up_to(input, std::min(input.find('\n'), input.size()) + 1);
    if (line_.size() + trailers_.size() > kMaxChunkLineBytes)
      bad_chunks("a line between its chunks is too long");
    if (line_.ends_with('\n')) read_line(output);
  }
  return output;
}

void ChunkSigner::read_line(std::string& output) {
  if (has_last_chunk_) {
    const std::string text(trim(line_));
    if (!text.starts_with(kTrailerSignature)) {
      if (!text.empty()) trailers_ += text + "\n";
    } else if (text.size() == kTrailerSignature.size() + kSignatureDigits) {
      replace_all(line_, text, std::string(kTrailerSignature) + signer_.sign_trailers(previous_, trailers_));
    }
    output += std::exchange(line_, {});
    return;
  }
  const auto [size, extension] = cut(line_, ';');
  chunk_size_ = parse_integer<size_t>(size, 16);
  if (!chunk_size_ || !extension || !extension->starts_with(kChunkSignature) ||
      !extension->ends_with("\r\n") || extension->size() != kChunkSignature.size() + kSignatureDigits + 2)
    bad_chunks("the line before a chunk is malformed");
  if (*chunk_size_ > kMaxChunkBytes) bad_chunks("a chunk is larger than 1 MiB");
  line_.resize(size.size());
  has_last_chunk_ = *chunk_size_ == 0;
  if (has_last_chunk_) write_chunk(output);
}

void ChunkSigner::write_chunk(std::string& output) {
  previous_ = signer_.sign_chunk(previous_, std::string_view(chunk_).substr(0, chunk_size_.value()));
  output += fmt::format("{};{}{}\r\n", std::exchange(line_, {}), kChunkSignature, previous_);
  output += chunk_;
  chunk_.clear();
  chunk_size_.reset();
}

void ChunkSigner::finish() const {
  if (!has_last_chunk_ || !line_.empty()) bad_chunks("it ends before its last chunk");
}

}  // namespace airlock::policy
