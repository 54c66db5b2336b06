#include "gateway/secrets/aws_signature.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace airlock::gateway {
namespace {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";

[[noreturn]] void cannot_sign(std::string_view reason) {
  fail(Code::forbidden, "it cannot be signed with the STS keys that its placeholders stand for, since {}",
       reason);
}

std::string_view parameter_of(std::string_view authorization, std::string_view name) {
  for (const auto part : split(authorization.substr(kAlgorithm.size()), ',')) {
    if (const auto [key, value] = cut(trim(part), '='); key == name && value) return *value;
  }
  cannot_sign(fmt::format("its Authorization header lacks {}", name));
}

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

std::string canonical_value(const http::Headers& headers, std::string_view name) {
  std::vector<std::string> values;
  for (const auto& header : headers) {
    if (!equal_ignoring_case(header.name, name)) continue;
    std::string& value = values.emplace_back(trim(header.value));
    value.erase(std::ranges::unique(value, [](char a, char b) { return a == ' ' && b == ' '; }).begin(),
                value.end());
  }
  return join(values, ",");
}

std::string payload_digest(const http::Head& request, std::optional<std::string_view> whole_body) {
  const auto given = request.headers.get("X-Amz-Content-Sha256");
  if (given && given->starts_with("STREAMING-AWS4"))
    cannot_sign("each chunk of its body has a signature of its own");
  if (!given && !whole_body) cannot_sign("its body is long, and it has no X-Amz-Content-Sha256 header");
  return given ? std::string(*given) : sha256(*whole_body);
}

}  // namespace

bool has_aws_signature(const http::Head& request) {
  return request.headers.count("Authorization") == 1 &&
         request.headers.get("Authorization").value_or("").starts_with(fmt::format("{} ", kAlgorithm));
}

void sign_again(http::Head& request, std::optional<std::string_view> whole_body,
                std::string_view secret_key) {
  const std::string authorization(request.headers.get("Authorization").value_or(""));
  const std::string_view credential = parameter_of(authorization, "Credential");
  const std::string_view scope = cut(credential, '/').after.value_or("");
  // The date, the region, the service and a fixed word.
  const auto scope_parts = split(scope, '/');
  if (scope_parts.size() != 4 || !is_word(credential, "/-_")) cannot_sign("its Credential is malformed");

  // Without those that the gateway has removed, such as Expect.
  std::vector<std::string> names;
  std::string headers;
  for (const auto name : split(parameter_of(authorization, "SignedHeaders"), ';')) {
    if (!request.headers.get(name) || std::ranges::count(names, to_lower(name)) > 0) continue;
    headers +=
        fmt::format("{}:{}\n", names.emplace_back(to_lower(name)), canonical_value(request.headers, name));
  }
  const auto [path, query] = cut(request.target, '?');
  const std::string canonical_request =
      join({request.method, canonical_path(path, scope_parts[2]), canonical_query(query.value_or("")),
            headers, join(names, ";"), payload_digest(request, whole_body)},
           "\n");

  std::string key = fmt::format("AWS4{}", secret_key);
  for (const auto part : scope_parts) key = from_hex(hmac_sha256(key, part)).value();
  const std::string signature = hmac_sha256(
      key, fmt::format("{}\n{}\n{}\n{}", kAlgorithm, request.headers.get("X-Amz-Date").value_or(""), scope,
                       sha256(canonical_request)));
  request.headers.set("Authorization", fmt::format("{} Credential={}, SignedHeaders={}, Signature={}",
                                                   kAlgorithm, credential, join(names, ";"), signature));
}

}  // namespace airlock::gateway
