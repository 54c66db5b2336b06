#include "net/http/aws_signer.h"

#include <algorithm>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace airlock::http {
namespace {

std::string canonical_query(std::string_view query) {
  const auto encoded = [](std::string_view text) {
    return percent_encode(percent_decode(text).value_or(std::string(text)));
  };
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto parameter : split(query, '&')) {
    const auto [name, value] = cut(parameter, '=');
    if (!parameter.empty()) pairs.emplace_back(encoded(name), encoded(value.value_or("")));
  }
  std::ranges::sort(pairs);
  std::vector<std::string> parameters;
  parameters.reserve(pairs.size());
  for (const auto& [name, value] : pairs) parameters.push_back(fmt::format("{}={}", name, value));
  return join(parameters, "&");
}

std::string canonical_value(const Headers& headers, std::string_view name) {
  std::vector<std::string> values;
  for (const auto& header : headers) {
    if (!equal_ignoring_case(header.name, name)) continue;
    std::string& value = values.emplace_back(trim(header.value));
    value.erase(std::ranges::unique(value, [](char a, char b) { return a == ' ' && b == ' '; }).begin(),
                value.end());
  }
  return join(values, ",");
}

}  // namespace

bool is_s3_service(std::string_view service) {
  return is_one_of(service, {"s3", "s3express", "s3-outposts", "s3-object-lambda"});
}

std::string aws_canonical_path(std::string_view path, std::string_view service) {
  if (is_s3_service(service)) return std::string(path);
  // Every other service signs a path that is normalized, and encoded a second time.
  std::vector<std::string> segments;
  for (const auto segment : split(path, '/')) {
    if (segment == ".." && !segments.empty()) segments.pop_back();
    if (!is_one_of(segment, {"", ".", ".."})) segments.push_back(percent_encode(segment));
  }
  return "/" + join(segments, "/") + (path.ends_with('/') && !segments.empty() ? "/" : "");
}

std::string aws_time(int64_t ms) {
  std::string time(cut(format_time(ms), '.').before);
  std::erase_if(time, [](char each) { return each == '-' || each == ':'; });
  return time + "Z";
}

AwsSigner::AwsSigner(std::string key_id, std::string_view secret_key, std::string time,
                     std::string_view region, std::string_view service)
    : key_id_(std::move(key_id)),
      time_(std::move(time)),
      service_(service),
      scope_(fmt::format("{}/{}/{}/aws4_request", time_.substr(0, 8), region, service)),
      signing_key_(fmt::format("AWS4{}", secret_key)) {
  for (const auto part : split(scope_, '/')) signing_key_ = from_hex(hmac_sha256(signing_key_, part)).value();
}

std::string AwsSigner::sign_lines(std::string_view algorithm_suffix, std::string_view lines) const {
  return hmac_sha256(signing_key_,
                     fmt::format("{}{}\n{}\n{}\n{}", kAwsAlgorithm, algorithm_suffix, time_, scope_, lines));
}

std::string AwsSigner::sign(const Head& request, const std::vector<std::string>& header_names,
                            std::string_view payload_digest) const {
  std::string headers;
  for (const auto& name : header_names)
    headers += fmt::format("{}:{}\n", name, canonical_value(request.headers, name));
  const auto [path, query] = cut(request.target, '?');
  return sign_lines("", sha256(join({request.method, aws_canonical_path(path, service_),
                                     canonical_query(query.value_or("")), headers, join(header_names, ";"),
                                     std::string(payload_digest)},
                                    "\n")));
}

std::string AwsSigner::authorize(Head& request, const std::vector<std::string>& header_names,
                                 std::string_view payload_digest) const {
  std::string signature = sign(request, header_names, payload_digest);
  request.headers.set("Authorization",
                      fmt::format("{} Credential={}, SignedHeaders={}, Signature={}", kAwsAlgorithm,
                                  credential(), join(header_names, ";"), signature));
  return signature;
}

std::string AwsSigner::sign_chunk(std::string_view previous, std::string_view chunk) const {
  return sign_lines("-PAYLOAD", fmt::format("{}\n{}\n{}", previous, sha256(""), sha256(chunk)));
}

std::string AwsSigner::sign_trailers(std::string_view previous, std::string_view trailers) const {
  return sign_lines("-TRAILER", fmt::format("{}\n{}", previous, sha256(trailers)));
}

}  // namespace airlock::http
