// What passes between a gateway and its shim. The shim believes nothing that the gateway says.
#pragma once

#include "policy/address.h"
#include "policy/credentials.h"
#include "wire/audit.h"

namespace airlock::wire {

// The descriptors that a gateway is started with.
enum GatewayDescriptor : uint8_t {
  kGatewaySettingsFd = 3,  // The shim calls, with Configure. When it hangs up, the gateway ends.
  kGatewayUplinkFd,        // The gateway sends the other messages; many can be in flight.
  kGatewayWebFd,
  kGatewayDnsTcpFd,
  kGatewayDnsUdpFd,
  kGatewayRootsFd,  // A PEM file of the authorities that origins are checked against.
};

// From the daemon, through the shim. It replaces all earlier settings.
struct Configure {
  static constexpr std::string_view kOp = "configure";
  using Reply = Done;
  policy::Rulebook rulebook;
  std::vector<policy::Credential> credentials;
  std::string ca_certificate;
  std::string ca_key;
  // From the host's monotonic clock. A shim that was stalled ignores settings older than those that it has.
  int64_t serial = 0;
};
BOOST_DESCRIBE_STRUCT(Configure, (), (rulebook, credentials, ca_certificate, ca_key, serial))

inline constexpr size_t kMaxFlows = 2048;

// What is forwarded is reported first as unfinished, so that the shim can record it even if the gateway dies.
struct Report {
  static constexpr std::string_view kOp = "report";
  uint64_t id = 0;
  bool finished = true;
  AuditRecord record;
};
BOOST_DESCRIBE_STRUCT(Report, (), (id, finished, record))

struct Lookup {
  static constexpr std::string_view kOp = "lookup";
  uint64_t id = 0;
  std::string host;
};
BOOST_DESCRIBE_STRUCT(Lookup, (), (id, host))

// The reply brings a socket.
struct Dial {
  static constexpr std::string_view kOp = "dial";
  uint64_t id = 0;
  policy::Destination destination;
  bool plain_http = false;  // It is for requests in the clear, which a proxy wants to read.
};
BOOST_DESCRIBE_STRUCT(Dial, (), (id, destination, plain_http))

inline constexpr size_t kMaxQuestions = 16;
// Of a request's head, and again of its body.
inline constexpr size_t kMaxShownBytes = 16384;

// What a person is asked to approve. A tunnel has no request.
struct Question {
  policy::Destination destination;
  std::string rule;
  bool tls = false;
  std::string method;
  std::string target;
  std::vector<std::string> headers;  // As the guest sent them, with placeholders.
  std::vector<std::string> secrets;  // Those that would be added.
  std::string body_base64;
  bool body_complete = true;
};
BOOST_DESCRIBE_STRUCT(Question, (),
                      (destination, rule, tls, method, target, headers, secrets, body_base64, body_complete))

// The reply comes when a person has approved, and is a failure otherwise.
struct Ask {
  static constexpr std::string_view kOp = "ask";
  uint64_t id = 0;
  Question question;
};
BOOST_DESCRIBE_STRUCT(Ask, (), (id, question))

// Takes an Ask back.
struct Withdraw {
  static constexpr std::string_view kOp = "withdraw";
  uint64_t id = 0;
};
BOOST_DESCRIBE_STRUCT(Withdraw, (), (id))

struct UplinkReply {
  uint64_t id = 0;
  std::optional<Failure> failure;
  std::vector<policy::Address> addresses;
  std::optional<policy::Destination> dialled;
  std::string approval;
};
BOOST_DESCRIBE_STRUCT(UplinkReply, (), (id, failure, addresses, dialled, approval))

}  // namespace airlock::wire
