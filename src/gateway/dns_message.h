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

 private:
  std::shared_ptr<ldns_struct_pkt> packet_;
};

}  // namespace airlock::gateway
