// One request to a secret's host and its reply, through the gateway's own logic but with no sockets.
#pragma once

#include "base/digest.h"
#include "base/text.h"
#include "gateway/replies/reply_filter.h"
#include "support.h"

namespace airlock::test {

inline constexpr const char* kValue = "ghp_abaabaXY/real+value~?>";
inline constexpr const char* kPlaceholder = "ghp_airlockFAKEFAKEFAKEFAK";

inline gateway::Keyring keyring_for(const std::string& rule = "a.test", const std::string& sandbox = "one") {
  gateway::Keyring keyring;
  keyring.replace({{.name = "KEY",
                    .placeholder = kPlaceholder,
                    .value = kValue,
                    .rules = rules({rule}),
                    .sealing_key = sha256(sandbox)}});
  return keyring;
}

struct Received {
  http::Head head;
  std::string body;
  std::string failure;
};

class Exchange {
 public:
  Exchange(gateway::Keyring& keyring, http::Head head, std::string body = {})
      : sent(std::move(head)),
        sent_body(std::move(body)),
        request_(https(sent.method, "a.test", sent.target)),
        secrets(keyring, request_),
        filter(secrets, 64 * 1024) {
    secrets.refuse_other_credentials(sent);
    secrets.add_to(sent, &sent_body);
    filter.prepare(sent);
  }

  // Without `ends`, the origin breaks off after the body.
  Received receive(http::Head reply, std::string_view body, size_t piece_size = 4096, bool ends = true) {
    if (reply.framing.kind == http::Framing::none) reply.framing = {http::Framing::sized, body.size()};
    Received received;
    try {
      if (!filter.open(std::move(reply))) return {.failure = "again"};
      for (bool more = true; more && !filter.is_complete() && (ends || !body.empty());) {
        more = !body.empty();
        filter.give(take_up_to(body, piece_size));
        while (const auto bytes = filter.next()) received.body += *bytes;
      }
    } catch (const Error& error) {
      received.failure = error.what();
    }
    if (filter.head() != nullptr) received.head = *filter.head();
    return received;
  }

  http::Head sent;
  std::string sent_body;

 private:
  policy::Request request_;

 public:
  gateway::SecretUse secrets;
  gateway::ReplyFilter filter;
};

inline http::Head with_key(std::string method = "GET", std::string target = "/") {
  return {
      .method = std::move(method), .target = std::move(target), .headers = {{"Authorization", kPlaceholder}}};
}

}  // namespace airlock::test
