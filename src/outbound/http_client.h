// The daemon's own requests to addresses that users choose. They are dialled under the same checks as a
// sandbox's traffic, so a user cannot aim them at the operator's network.
#pragma once

#include "base/async/task.h"
#include "net/http/message.h"
#include "net/tls.h"
#include "wire/shim.h"

namespace airlock::outbound {

class HttpClient {
 public:
  struct Post {
    policy::Request request;  // See parse_url().
    http::Headers headers;
    std::string body;
    std::vector<policy::Ceiling> ceilings;
    bool may_dial_this_host = false;  // At host.airlock.internal, which is only for the operator.
    bool reads_reply_body = true;
  };
  struct Reply {
    int status = 0;
    std::string body;
  };

  explicit HttpClient(wire::Egress egress) : egress_(std::move(egress)) {}

  // It follows no redirect. Throws `forbidden` for an address that may not be dialled or is outside a
  // ceiling, and another error if no whole reply comes.
  Task<Reply> send(Post post);
  // Throws what send() would for a ceiling.
  static void require_within_ceilings(const Post& post);
  // Throws invalid_request.
  static policy::Request parse_url(const std::string& url);

 private:
  Task<Tls> tls_for(std::string host);

  wire::Egress egress_;
  TlsContext context_{nullptr, SSL_CTX_free};
};

}  // namespace airlock::outbound
