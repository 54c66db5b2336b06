// The real gateway between socket pairs. The test plays the guest, the shim and the origin.
#pragma once

#include "exchanges.h"
#include "gateway/gateway.h"
#include "net/http/connection.h"

namespace airlock::test {

// One end of a connection that carries HTTP/1.1.
struct HttpEnd {
  explicit HttpEnd(Fd socket) : stream(std::move(socket)) {}

  Task<http::Head> read_request();
  Task<> reply(std::string body);
  Task<Received> read_reply();

  MaybeTlsStream stream;
  http::Connection http{stream};
};

class GatewayRig {
 public:
  using Scenario = Task<> (*)(GatewayRig&);
  static void run(Scenario scenario);

  // With `secret_rule`, the gateway has the secret of exchanges.h for what that matches.
  Task<> configure(policy::Policy policy, std::optional<std::string> secret_rule = {});
  // Opens a connection as the guest. It checks the gateway's certificate, unless `tls_name` is empty.
  Task<std::unique_ptr<HttpEnd>> connect(std::string tls_name);
  // Answers the gateway's next dial as an origin that has a certificate for this name, or else no TLS.
  Task<std::unique_ptr<HttpEnd>> accept(std::string tls_name);
  Task<wire::Ask> next_question();
  Task<> answer(wire::UplinkReply reply) { return shim_.send(reply); }
  // The next finished record of a request.
  Task<AuditRecord> next_record();

  size_t dials = 0;
  bool can_record = true;

 private:
  GatewayRig(std::pair<Fd, Fd> uplink, const Executor& executor);
  static Task<> start(Scenario scenario);
  Task<> act_as_shim();
  template <class Item>
  Task<Item> take(std::deque<Item>& queue);

  Identity authority_;
  gateway::Context context_;
  wire::Channel shim_;
  std::deque<Fd> origin_sockets_;
  std::deque<wire::Ask> questions_;
  std::deque<AuditRecord> records_;
  Condition arrived_;
  TaskGroup connections_;
};

}  // namespace airlock::test

// A test whose body is a coroutine, which gets a `rig`.
#define GATEWAY_TEST(suite, name)                        \
  Task<> suite##_##name(GatewayRig& rig);                \
  TEST(suite, name) { GatewayRig::run(suite##_##name); } \
  Task<> suite##_##name(GatewayRig& rig)
