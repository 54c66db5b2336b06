// What an HTTP request means, once all that it says about its destination has been checked to agree.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "net/http/message.h"
#include "policy/destination.h"
#include "policy/protocols/git.h"
#include "policy/request_path.h"

namespace airlock::policy {

// What is known about the connection that a request came on.
struct Transport {
  bool tls = false;
  uint16_t port = 0;
  std::string server_name;  // TLS only; empty if the client sent none.
};

// What rules and the audit log call a GET that asks to become a WebSocket.
inline constexpr std::string_view kWebSocketMethod = "WEBSOCKET";

struct Request {
  // Throws invalid_request if the request is ambiguous, and forbidden if no rule could ever allow it.
  static Request interpret(const http::Head& head, const Transport& transport);

  // A GET of that address. Empty if the text is no plain http:// or https:// URL.
  static std::optional<Request> for_url(std::string_view url);

  Destination destination() const { return {.host = host, .port = port}; }
  bool is_websocket() const { return method == kWebSocketMethod; }
  // The host, with the port unless it is the scheme's own.
  std::string authority() const;
  std::string target() const { return query ? path.str() + "?" + *query : path.str(); }

  std::string method;
  bool tls;
  HostName host;
  uint16_t port;
  RequestPath path;
  std::optional<std::string> query;
  std::optional<GitRequest> git;
};

// Whether `passes` holds for the request. A push of several refs is tried as a push of each alone, since each
// may have a rule of its own.
bool holds_for_each_ref(const Request& request, const std::function<bool(const Request&)>& passes);

// The head to send to the origin, made of the judged values alone. Headers that re-route a request are left
// out.
http::Head rebuild(const Request& request, const http::Head& original);
// Removes from an origin's reply what is meant for the next hop, or would lead the client to another
// protocol.
void strip_response_headers(http::Headers& headers);

// Whether the gateway writes or removes this request header itself.
bool is_managed_header(std::string_view name);

}  // namespace airlock::policy
