// Preview URLs: HTTP and WebSocket to a server in a guest. Each sandbox and port has a host name of its own,
// so a guest's page shares an origin with neither the API nor another guest.
#pragma once

#include "server/http/exchange.h"
#include "service/service.h"

namespace airlock::server {

// What the names of previews are made from, such as http://localhost:8080 or https://preview.example.com.
class PreviewBase {
 public:
  struct Target {
    std::string sandbox;
    uint16_t port = 0;
  };

  // Throws invalid_request.
  static PreviewBase parse(std::string_view url);
  // Such as http://3000-sbxxxxxxxxxxxxxxxx.localhost:8080.
  std::string origin_of(const Target& target) const;
  std::string link_to(const Target& target, const std::optional<std::string>& token) const;
  // Empty unless the Host header names a preview.
  std::optional<Target> target_of(const http::Head& request) const;
  const std::string& scheme() const { return scheme_; }
  // With its port.
  std::string domain() const { return domain_ + port_; }

 private:
  std::string scheme_;
  std::string domain_;
  std::string port_;  // With its colon, or empty.
};

Task<> serve_preview(Exchange& exchange, service::Service& service, const PreviewBase& base,
                     PreviewBase::Target target);

}  // namespace airlock::server
