// IP addresses, and which of them a sandbox's traffic may be sent to.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <sys/socket.h>

namespace airlock::policy {

class Address {
 public:
  static Address parse(std::string_view text);
  static std::optional<Address> try_parse(std::string_view text);
  // Empty for null, and for families other than IPv4 and IPv6.
  static std::optional<Address> from_socket_address(const sockaddr* address);

  bool is_v4() const { return size_ == 4; }
  std::span<const uint8_t> bytes() const { return {bytes_.data(), size_}; }
  std::string str() const;
  bool operator==(const Address&) const = default;

 private:
  friend class Cidr;
  std::array<uint8_t, 16> bytes_{};
  size_t size_ = 4;
};

class Cidr {
 public:
  // A bare address is a range of one.
  static Cidr parse(std::string_view text);
  bool contains(const Address& address) const;
  bool overlaps(const Cidr& other) const { return contains(other.base_) || other.contains(base_); }
  // It must hold more than one address.
  std::array<Cidr, 2> halves() const;
  size_t prefix_length() const { return bits_; }
  std::string str() const;
  bool operator==(const Cidr&) const = default;

 private:
  Address base_;
  size_t bits_ = 0;
};

// What kind of special address this is, such as "a loopback address"; empty for a public one.
std::optional<std::string_view> special_kind(const Address& address);

bool is_this_host(const Address& address, std::span<const Address> own_addresses);

// Why the address must not be dialled, or empty if it may be. `opened` are the operator's exceptions.
std::optional<std::string_view> reason_to_refuse(const Address& address,
                                                 std::span<const Address> own_addresses,
                                                 std::span<const Cidr> opened);

}  // namespace airlock::policy
