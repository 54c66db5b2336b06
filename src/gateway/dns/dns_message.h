// DNS on the wire, through ldns. A query is only ever answered, never passed on.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "policy/address.h"

struct ldns_struct_pkt;

namespace airlock::gateway {

class DnsQuery {
 public:
  // Empty unless the bytes are a standard query with one question.
  static std::optional<DnsQuery> parse(std::string_view bytes);

  // Without the last dot, and with odd bytes escaped by backslashes, which no host name has.
  std::string name() const;
  std::string type() const;
  bool wants_ipv4() const;
  // A reply with the IPv4 addresses among these. With none it says that the name has no such record.
  std::string answer(std::span<const policy::Address> addresses, uint32_t ttl) const;
  // The number of its type, if it asks for SRV, TXT or MX records.
  std::optional<uint16_t> wanted_records() const;
  // A reply with the records of the wanted type that an outside server's reply has. If it is for a datagram
  // and too long for one, it tells the client to ask over TCP.
  std::string answer_from(std::string_view outside_reply, uint32_t ttl, bool for_datagram) const;

 private:
  std::shared_ptr<ldns_struct_pkt> packet_;
};

}  // namespace airlock::gateway
