#include "rig.h"

#include <sys/mman.h>

#include "base/os/sockets.h"
#include "gateway/session.h"

namespace airlock::test {
namespace {

Identity make_identity(Certificate::Role role, const std::string& name, const Identity* issuer) {
  const PrivateKey key = PrivateKey::generate();
  return {Certificate::issue(role, name, key, issuer, std::chrono::days(1)), key};
}

Fd file_with(const std::string& text) {
  Fd file(::memfd_create("roots", MFD_CLOEXEC));
  write_all(file.get(), text);
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace

Task<http::Head> HttpEnd::read_request() {
  const auto head = (co_await http.read_head(http::Parser::Expect::request)).value();
  co_await http.read_whole_body(kMiB);
  co_return head;
}

Task<> HttpEnd::reply(std::string body) {
  co_await http.write_head({.status = 200, .framing = {http::Framing::sized, body.size()}}, body);
  co_await http.end_body();
}

Task<Received> HttpEnd::read_reply() {
  Received received{co_await http.read_reply({.method = "GET"}, "the gateway")};
  received.body = co_await http.read_whole_body(kMiB);
  co_return received;
}

GatewayRig::GatewayRig(std::pair<Fd, Fd> uplink, const Executor& executor)
    : authority_(make_identity(Certificate::Role::root, "test authority", nullptr)),
      context_(std::move(uplink.first), file_with(authority_.certificate.pem()), executor),
      shim_(std::move(uplink.second)),
      connections_(executor) {}

void GatewayRig::run(Scenario scenario) {
  ignore_sigpipe();
  run_loop(with_timeout(60s, "the test", start(scenario)));
}

Task<> GatewayRig::start(Scenario scenario) {
  GatewayRig rig(make_socket_pair(), co_await this_executor);
  co_await race(rig.connections_.run_with(scenario(rig)),
                both(rig.act_as_shim(), both(rig.context_.uplink.run(), rig.context_.origins.run())));
}

Task<> GatewayRig::act_as_shim() {
  for (;; arrived_.notify_all()) {
    const wire::Call call = co_await shim_.receive_call();
    if (call.is<wire::Ask>()) {
      questions_.push_back(call.as<wire::Ask>());
    } else if (call.is<wire::Dial>()) {
      const auto dial = call.as<wire::Dial>();
      auto [ours, theirs] = make_socket_pair();
      ++dials;
      origin_sockets_.push_back(std::move(ours));
      co_await shim_.send(wire::UplinkReply{.id = dial.id, .dialled = dial.destination},
                          wire::attach(std::move(theirs)));
    } else if (call.is<wire::Report>()) {
      const auto report = call.as<wire::Report>();
      if (report.finished && report.record.kind == AuditKind::request) records_.push_back(report.record);
      wire::UplinkReply confirmation{.id = report.id};
      if (!can_record) confirmation.failure = {Code::disk_full, "the audit log is full"};
      if (report.wants_reply) co_await shim_.send(confirmation);
    }
  }
}

template <class Item>
Task<Item> GatewayRig::take(std::deque<Item>& queue) {
  while (queue.empty()) co_await arrived_.wait();
  Item item = std::move(queue.front());
  queue.pop_front();
  co_return item;
}

Task<wire::Ask> GatewayRig::next_question() { return take(questions_); }
Task<AuditRecord> GatewayRig::next_record() { return take(records_); }

Task<> GatewayRig::configure(policy::Policy policy, std::optional<std::string> secret_rule) {
  wire::Configure settings{.rulebook = {std::move(policy)},
                           .ca_certificate = authority_.certificate.pem(),
                           .ca_key = authority_.key.pem()};
  if (secret_rule) {
    settings.rulebook.secret_rules = rules({*secret_rule});
    settings.credentials = {{.name = "KEY",
                             .placeholder = kPlaceholder,
                             .value = kValue,
                             .rules = settings.rulebook.secret_rules,
                             .sealing_key = sha256("sandbox")}};
  }
  return gateway::apply_settings(context_, std::move(settings));
}

Task<std::unique_ptr<HttpEnd>> GatewayRig::connect(std::string tls_name) {
  // 192.0.2.1, an address for documentation. Nothing is sent there.
  context_.destination_of = [port = tls_name.empty() ? 80 : 443](int) {
    return sockaddr_in{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(0xc0000201)}};
  };
  auto [ours, theirs] = make_socket_pair();
  connections_.spawn(gateway::serve_connection(std::move(theirs), context_));
  auto guest = std::make_unique<HttpEnd>(std::move(ours));
  if (tls_name.empty()) co_return guest;
  const TlsContext client = make_tls_context(TLS_client_method());
  X509_STORE_add_cert(SSL_CTX_get_cert_store(client.get()), authority_.certificate.get());
  SSL_CTX_set_verify(client.get(), SSL_VERIFY_PEER, nullptr);
  Tls tls = make_tls(client.get());
  SSL_set1_host(tls.get(), tls_name.c_str());
  SSL_set_tlsext_host_name(tls.get(), tls_name.c_str());
  SSL_set_connect_state(tls.get());
  co_await guest->stream.handshake(std::move(tls));
  co_return guest;
}

Task<std::unique_ptr<HttpEnd>> GatewayRig::accept(std::string tls_name) {
  auto origin = std::make_unique<HttpEnd>(co_await take(origin_sockets_));
  if (tls_name.empty()) co_return origin;
  const Identity identity = make_identity(Certificate::Role::server_name, tls_name, &authority_);
  Tls tls = make_tls(make_tls_context(TLS_server_method()).get());
  SSL_use_certificate(tls.get(), identity.certificate.get());
  SSL_use_PrivateKey(tls.get(), identity.key.get());
  SSL_set_accept_state(tls.get());
  co_await origin->stream.handshake(std::move(tls));
  co_return origin;
}

}  // namespace airlock::test
