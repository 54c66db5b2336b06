#include "gateway/dns/dns_server.h"

#include <algorithm>

#include <netinet/in.h>

#include "gateway/dns/dns_message.h"
#include "gateway/recording.h"
#include "policy/protocols/token_service.h"
#include "wire/machine_layout.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMaxQueries = 128;
constexpr size_t kMaxQueryBytes = 1500;
constexpr uint32_t kTtlSeconds = 30;

Task<> resolve_if_admitted(const DnsQuery& query, Context& context, Recording& record,
                           std::vector<policy::Address>& addresses) {
  const auto name = policy::HostName::parse(query.name());
  // The gateway itself answers requests to this name, at the stand-in address.
  if (name.str() == policy::kGoogleMetadataHost) co_return;
  if (context.rulebook.is_tunnelled(name)) {
    if (query.wants_ipv4()) addresses = {policy::synthetic_address(name)};
    co_return;
  }
  if (!context.rulebook.resolves(name))
    fail(Code::forbidden, "no rule allows this name, so it was not looked up");
  if (!query.wants_ipv4()) co_return;
  record.note_begun();
  addresses = co_await context.uplink.resolve(name);
}

Task<std::string> query_if_admitted(const DnsQuery& query, Context& context, Recording& record) {
  const auto name = policy::HostName::parse(query.name());
  if (!context.rulebook.may_query_records(name))
    fail(Code::forbidden, "no rule allows this name, so it was not looked up");
  record.note_begun();
  co_return co_await context.uplink.query_records(name, query.wanted_records().value());
}

void note_name(const DnsQuery& query, const std::vector<policy::Address>& addresses, Context& context) {
  if (!query.wants_ipv4() || !is_word(query.name(), "-_.")) return;
  for (const auto& address : addresses) context.recent_names.add(address, to_lower(query.name()));
}

// Empty for what is not a query.
Task<std::string> answer(std::string bytes, Context& context, bool for_datagram) {
  co_await context.uplink.catch_up();
  const auto query = DnsQuery::parse(bytes);
  if (!query) co_return "";
  Recording record(context.uplink, {.kind = AuditKind::dns,
                                    .verdict = AuditVerdict::allowed,
                                    .host = query->name(),
                                    .method = query->type()});
  if (query->wanted_records()) {
    std::string outside_reply;
    record.conclude(
        co_await attempt(store_result(query_if_admitted(*query, context, record), outside_reply)));
    co_return query->answer_from(outside_reply, kTtlSeconds, for_datagram);
  }
  std::vector<policy::Address> addresses;
  record.conclude(co_await attempt(resolve_if_admitted(*query, context, record, addresses)));
  // On a failure too, so that the client connects and is told the reason. A tcp:// rule may soon replace it.
  const bool stands_in = query->wants_ipv4() && std::ranges::none_of(addresses, &policy::Address::is_v4);
  if (stands_in) addresses = {policy::Address::parse(wire::kStandInAddress)};
  note_name(*query, addresses, context);
  co_return query->answer(addresses, stands_in ? 1 : kTtlSeconds);
}

Task<> reply_to(std::string query, sockaddr_in client, int socket, Context& context) {
  const std::string reply = co_await answer(std::move(query), context, /*for_datagram=*/true);
  if (!reply.empty())
    ::sendto(socket, reply.data(), reply.size(), 0, reinterpret_cast<const sockaddr*>(&client),
             sizeof client);
}

Task<> receive_datagrams(Pollable& socket, Context& context, TaskGroup& queries) {
  for (;;) {
    co_await queries.drain(kMaxQueries);
    co_await socket.readable();
    std::string query(kMaxQueryBytes, '\0');
    sockaddr_in client{};
    socklen_t size = sizeof client;
    const ssize_t count =
        ::recvfrom(socket.fd(), query.data(), query.size(), 0, reinterpret_cast<sockaddr*>(&client), &size);
    if (count > 0) queries.spawn(reply_to(query.substr(0, count), client, socket.fd(), context));
  }
}

Task<> answer_stream(FdStream stream, Context& context) {
  for (;;) {
    const std::string prefix = co_await with_timeout(10s, "a DNS query", read_exactly(stream, 2));
    const size_t length = (static_cast<uint8_t>(prefix[0]) << 8) | static_cast<uint8_t>(prefix[1]);
    if (length > kMaxQueryBytes) co_return;
    const std::string query = co_await with_timeout(10s, "a DNS query", read_exactly(stream, length));
    const std::string reply = co_await answer(query, context, /*for_datagram=*/false);
    if (reply.empty()) co_return;
    co_await stream.write(std::string{static_cast<char>(reply.size() >> 8), static_cast<char>(reply.size())} +
                          reply);
  }
}

}  // namespace

Task<> serve_dns_datagrams(Fd socket, Context& context) {
  Pollable datagrams(std::move(socket));
  TaskGroup queries(co_await this_executor);
  co_await queries.run_with(receive_datagrams(datagrams, context, queries));
}

Task<> serve_dns_stream(Fd socket, Context& context) {
  co_await try_with_peer("answer DNS over TCP", answer_stream(FdStream(std::move(socket)), context));
}

}  // namespace airlock::gateway
