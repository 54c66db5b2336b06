#include "server/console/browser.h"

#include "base/os/sockets.h"

namespace airlock::server {
namespace {

// Each session has its own, since two daemons on one host share the browser's cookies.
std::string cookie_name_of(std::string_view session) { return fmt::format("airlock_{}", session); }

}  // namespace

void require_same_origin(const http::Head& request, const std::optional<std::string>& console_url) {
  const auto origin = request.headers.get("Origin");
  const std::string host = to_lower(request.headers.get("Host").value_or(""));
  const bool is_own =
      !origin || origin == console_url || origin == "http://" + host || origin == "https://" + host;
  if (!is_own || request.headers.get("Sec-Fetch-Site").value_or("same-origin") != "same-origin")
    fail(Code::forbidden,
         "only the console's own page may sign in or use a session; behind a proxy that changes the Host "
         "header, the daemon needs the setting console_url");
}

bool is_for_loopback(const http::Head& request) {
  const auto address = split_host_port(request.headers.get("Host").value_or(""));
  return address && is_one_of(to_lower(address->host), {"localhost", "127.0.0.1", "::1"});
}

std::optional<service::SessionProof> session_proof_in(const http::Head& request) {
  const auto token = request.headers.get(api::kSessionHeader);
  if (!token) return std::nullopt;
  service::SessionProof proof{.token = *token, .host = request.headers.get("Host").value_or("")};
  const std::string wanted = cookie_name_of(cut(*token, '.').before);
  for (const auto& header : request.headers) {
    if (!equal_ignoring_case(header.name, "Cookie")) continue;
    for (const auto cookie : split(header.value, ';')) {
      const auto [name, value] = cut(trim(cookie), '=');
      if (name == wanted && value) proof.cookies.push_back(*value);
    }
  }
  return proof;
}

std::string session_cookie(const std::string& id, const std::string& value, bool is_secure) {
  return fmt::format("{}={}; Path=/v1; Max-Age={}; HttpOnly; SameSite=Strict{}", cookie_name_of(id), value,
                     value.empty() ? 0 : service::kSessionLifetime / 1s, is_secure ? "; Secure" : "");
}

}  // namespace airlock::server
