#include "gateway/secrets/aws_signature.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "net/http/aws_signer.h"

namespace airlock::gateway {
namespace {

[[noreturn]] void cannot_sign(std::string_view reason) {
  fail(Code::forbidden, "it cannot be signed with the STS keys that its placeholders stand for, since {}",
       reason);
}

std::string_view parameter_of(std::string_view authorization, std::string_view name) {
  for (const auto part : split(authorization.substr(http::kAwsAlgorithm.size()), ',')) {
    if (const auto [key, value] = cut(trim(part), '='); key == name && value) return *value;
  }
  cannot_sign(fmt::format("its Authorization header lacks {}", name));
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
         request.headers.get("Authorization")
             .value_or("")
             .starts_with(fmt::format("{} ", http::kAwsAlgorithm));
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
  for (const auto name : split(parameter_of(authorization, "SignedHeaders"), ';')) {
    if (request.headers.get(name) && std::ranges::count(names, to_lower(name)) == 0)
      names.push_back(to_lower(name));
  }
  http::sign_for_aws(request, {credential, secret_key, names, payload_digest(request, whole_body)});
}

}  // namespace airlock::gateway
