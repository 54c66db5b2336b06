// The daemon's own requests to addresses that users choose. They are dialled under the same checks as a
// sandbox's traffic, so a user cannot aim them at the operator's network.
#pragma once

#include "base/async/task.h"
#include "net/http/message.h"
#include "net/tls.h"
#include "wire/shim.h"

namespace airlock::outbound {

class HttpsClient {
 public:
  struct Reply {
    int status = 0;
    std::string body;
  };

  explicit HttpsClient(wire::Egress egress) : egress_(std::move(egress)) {}

  // It follows no redirect. Throws `forbidden` for an address that may not be dialled or is outside a
  // ceiling, and another error if no whole reply comes.
  Task<Reply> post(std::string url, http::Headers headers, std::string body,
                   std::vector<policy::Ceiling> ceilings);

 private:
  Task<Tls> tls_for(std::string host);

  wire::Egress egress_;
  TlsContext context_{nullptr, SSL_CTX_free};
};

}  // namespace airlock::outbound
