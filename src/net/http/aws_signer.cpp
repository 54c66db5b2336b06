#include "net/http/aws_signer.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace airlock::http {
namespace {

// Every service but S3 signs a path that is encoded twice.
std::string canonical_path(std::string_view path, std::string_view service) {
  std::string text = percent_encode(path);
  replace_all(text, "%2F", "/");
  return service.starts_with("s3") ? std::string(path) : text;
}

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

void sign_for_aws(Head& request, const AwsSigning& signing) {
  const std::string_view scope = cut(signing.credential, '/').after.value_or("");
  const auto scope_parts = split(scope, '/');
  std::string headers;
  for (const auto& name : signing.signed_headers)
    headers += fmt::format("{}:{}\n", name, canonical_value(request.headers, name));
  const std::string names = join(signing.signed_headers, ";");
  const auto [path, query] = cut(request.target, '?');
  const std::string canonical_request =
      join({request.method, canonical_path(path, scope_parts.at(2)), canonical_query(query.value_or("")),
            headers, names, signing.payload_digest},
           "\n");

  std::string key = fmt::format("AWS4{}", signing.secret_key);
  for (const auto part : scope_parts) key = from_hex(hmac_sha256(key, part)).value();
  const std::string signature = hmac_sha256(
      key, fmt::format("{}\n{}\n{}\n{}", kAwsAlgorithm, request.headers.get("X-Amz-Date").value_or(""), scope,
                       sha256(canonical_request)));
  request.headers.set("Authorization", fmt::format("{} Credential={}, SignedHeaders={}, Signature={}",
                                                   kAwsAlgorithm, signing.credential, names, signature));
}

}  // namespace airlock::http
