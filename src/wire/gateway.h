// What passes between a gateway and its shim. The shim believes nothing that the gateway says.
#pragma once

#include "policy/address.h"
#include "policy/credentials.h"
#include "wire/frame.h"

namespace airlock::wire {

// The descriptors that a gateway is started with.
enum GatewayDescriptor : uint8_t {
  kGatewaySettingsFd = 3,  // The shim calls, with Configure.
  kGatewayUplinkFd,        // The gateway calls, with Lookup and AuditRecord; many can be in flight.
  kGatewayWebFd,
  kGatewayDnsTcpFd,
  kGatewayDnsUdpFd,
  kGatewayRootsFd,  // A PEM file of the authorities that origins are checked against.
};

// From the daemon, through the shim. It replaces all earlier settings.
struct Configure {
  static constexpr std::string_view kOp = "configure";
  using Reply = Done;
  policy::Policy policy;
  std::vector<policy::Credential> credentials;
  std::string ca_certificate;
  std::string ca_key;
};
BOOST_DESCRIBE_STRUCT(Configure, (), (policy, credentials, ca_certificate, ca_key))

// Resolves a name and, if there is a port, connects to it.
struct Lookup {
  static constexpr std::string_view kOp = "lookup";
  uint64_t id = 0;
  std::string host;
  std::optional<uint16_t> port;
};
BOOST_DESCRIBE_STRUCT(Lookup, (), (id, host, port))

struct LookupReply {
  uint64_t id = 0;
  std::optional<Failure> failure;
  std::vector<policy::Address> addresses;
  bool has_socket = false;
};
BOOST_DESCRIBE_STRUCT(LookupReply, (), (id, failure, addresses, has_socket))

BOOST_DEFINE_FIXED_ENUM_CLASS(AuditKind, uint8_t, dns, connection, request, overflow)
BOOST_DEFINE_FIXED_ENUM_CLASS(AuditVerdict, uint8_t, denied, allowed, failed)

struct AuditRecord {
  static constexpr std::string_view kOp = "audit";
  std::string time;  // The shim's, not the gateway's.
  AuditKind kind = AuditKind::request;
  AuditVerdict verdict = AuditVerdict::denied;
  std::string host;
  uint16_t port = 0;
  bool tls = false;
  std::string method;  // For DNS, the record type.
  std::string path;    // Never the query.
  std::string rule;
  std::vector<std::string> secrets;  // Their names.
  int status = 0;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  int64_t duration_ms = 0;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(AuditRecord, (),
                      (time, kind, verdict, host, port, tls, method, path, rule, secrets, status, bytes_sent,
                       bytes_received, duration_ms, reason))

}  // namespace airlock::wire
