#include "policy/address.h"

#include <algorithm>
#include <cstring>

#include <arpa/inet.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

constexpr std::string_view kLoopback = "a loopback address";

struct SpecialRange {
  Cidr range;
  std::string_view kind;
};

// The documentation ranges are absent on purpose: nothing real lives there, and test networks stand in for
// the internet with them.
std::vector<SpecialRange> special_ranges() {
  std::vector<SpecialRange> ranges;
  const auto add = [&](std::string_view kind, std::initializer_list<std::string_view> cidrs) {
    for (const auto cidr : cidrs) ranges.push_back({Cidr::parse(cidr), kind});
  };
  add(kLoopback, {"127.0.0.0/8", "::1", "0.0.0.0/8", "::"});
  add("a private address", {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10"});
  add("a link-local address", {"169.254.0.0/16", "fe80::/10"});
  add("a carrier-grade NAT address", {"100.64.0.0/10"});
  add("a cloud platform's internal address", {"168.63.129.16"});
  add("a multicast address", {"224.0.0.0/4", "ff00::/8"});
  add("an IPv4 address wrapped in IPv6", {"::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96",
                                          "64:ff9b:1::/48", "2002::/16", "2001::/32"});
  add("a reserved address", {"192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/23",
                             "::/3", "4000::/2", "8000::/1"});
  return ranges;
}

}  // namespace

Address Address::parse(std::string_view text) {
  const auto address = try_parse(text);
  if (!address) fail(Code::invalid_request, "{} is not an IP address", quote(text));
  return *address;
}

std::optional<Address> Address::try_parse(std::string_view text) {
  Address address;
  const bool v6 = text.find(':') != std::string_view::npos;
  address.size_ = v6 ? 16 : 4;
  if (has_control(text) ||
      ::inet_pton(v6 ? AF_INET6 : AF_INET, std::string(text).c_str(), address.bytes_.data()) != 1) {
    return std::nullopt;
  }
  return address;
}

std::optional<Address> Address::from_socket_address(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  Address result;
  if (address->sa_family == AF_INET) {
    std::memcpy(result.bytes_.data(), &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  } else if (address->sa_family == AF_INET6) {
    result.size_ = 16;
    std::memcpy(result.bytes_.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, 16);
  } else {
    return std::nullopt;
  }
  return result;
}

std::string Address::str() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(is_v4() ? AF_INET : AF_INET6, bytes_.data(), text.data(), text.size());
}

Cidr Cidr::parse(std::string_view text) {
  const auto [address, length] = cut(trim(text), '/');
  Cidr cidr;
  cidr.base_ = Address::parse(address);
  const size_t most = cidr.base_.bytes().size() * 8;
  cidr.bits_ = length ? parse_integer<size_t>(*length).value_or(most + 1) : most;
  if (cidr.bits_ > most)
    fail(Code::invalid_request, "{} needs a prefix length from 0 to {}", quote(text), most);
  return cidr;
}

bool Cidr::contains(const Address& address) const {
  if (address.is_v4() != base_.is_v4()) return false;
  for (size_t bit = 0; bit < bits_; ++bit) {
    if (((address.bytes()[bit / 8] ^ base_.bytes()[bit / 8]) & (0x80 >> (bit % 8))) != 0) return false;
  }
  return true;
}

std::array<Cidr, 2> Cidr::halves() const {
  std::array both{*this, *this};
  both[0].bits_ = both[1].bits_ = bits_ + 1;
  const uint8_t bit = 0x80 >> (bits_ % 8);
  both[0].base_.bytes_.at(bits_ / 8) &= ~bit;
  both[1].base_.bytes_.at(bits_ / 8) |= bit;
  return both;
}

std::string Cidr::str() const { return fmt::format("{}/{}", base_.str(), bits_); }

std::optional<std::string_view> special_kind(const Address& address) {
  static const std::vector<SpecialRange> ranges = special_ranges();
  for (const auto& special : ranges) {
    if (special.range.contains(address)) return special.kind;
  }
  return std::nullopt;
}

bool is_this_host(const Address& address, std::span<const Address> own_addresses) {
  return special_kind(address) == kLoopback ||
         std::ranges::find(own_addresses, address) != own_addresses.end();
}

std::optional<std::string_view> reason_to_refuse(const Address& address,
                                                 std::span<const Address> own_addresses,
                                                 std::span<const Cidr> opened) {
  if (std::ranges::any_of(opened, [&](const Cidr& range) { return range.contains(address); }))
    return std::nullopt;
  if (const auto kind = special_kind(address)) return kind;
  if (is_this_host(address, own_addresses)) return "an address of this host";
  return std::nullopt;
}

}  // namespace airlock::policy
