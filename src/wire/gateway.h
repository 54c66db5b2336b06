// What passes between a gateway and its shim. The shim believes nothing that the gateway says.
#pragma once

#include <algorithm>

#include "base/units.h"
#include "model/audit_record.h"
#include "policy/address.h"
#include "policy/credentials/credentials.h"
#include "policy/protocols/git_pack.h"
#include "wire/frame.h"

namespace airlock::wire {

// The descriptors that a gateway is started with.
enum GatewayDescriptor : uint8_t {
  kGatewaySettingsFd = 3,  // The shim calls, as with Configure. When it hangs up, the gateway ends.
  kGatewayUplinkFd,        // The gateway sends the other messages; many can be in flight.
  kGatewayWebFd,
  kGatewayDnsTcpFd,
  kGatewayDnsUdpFd,
  kGatewayRootsFd,  // A PEM file of the authorities that origins are checked against.
};

// The restrictions that a shim or a gateway enforces. Our programs ignore fields that they do not know, so
// one that has outlived an upgrade would silently ignore a new restriction. Add a name here with each new
// one.
struct Features {
  static Features of_this_program() {
    return {{"write-ahead-audit", "ceilings-ask", "masked-ranges-and-encodings", "sealed-earnings",
             "provider-guard", "never-remap", "no-fragments", "no-swap", "lasting-guard-on-guesses",
             "unguessable-waits", "yaml-tokens", "host-lease", "host-ports", "secret-kinds", "git-rules",
             "token-budgets"}};
  }
  // Those of `required` that are not among these.
  std::vector<std::string> missing_from(std::vector<std::string> required) const {
    std::erase_if(required, [&](const std::string& name) { return std::ranges::count(names, name) > 0; });
    return required;
  }

  std::vector<std::string> names;
};
BOOST_DESCRIBE_STRUCT(Features, (), (names))

// A shim answers with those that both it and its gateway have.
struct ListFeatures {
  static constexpr std::string_view kOp = "list_features";
  using Reply = Features;
};
BOOST_DESCRIBE_STRUCT(ListFeatures, (), ())

inline constexpr uint64_t kDefaultAuditLimit = 256 * kMiB;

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
  std::vector<std::string> required_features;
  uint64_t audit_limit_bytes = kDefaultAuditLimit;
  // An earlier gateway of this sandbox, or of one that it was copied from, has sent ReportGuessAtToken.
  bool has_guessed_at_token = false;
  std::optional<int64_t> lease_deadline;  // In a cluster, as ExtendHostLease has it.
  bool has_token_budget = false;
};
BOOST_DESCRIBE_STRUCT(Configure, (),
                      (rulebook, credentials, ca_certificate, ca_key, serial, required_features,
                       audit_limit_bytes, has_guessed_at_token, lease_deadline, has_token_budget))

inline constexpr size_t kMaxFlows = 2048;
inline constexpr size_t kMaxRecordedRefs = 20;

// What is forwarded is reported first as unfinished, so that the shim can record it even if the gateway dies.
struct Report {
  static constexpr std::string_view kOp = "report";
  uint64_t id = 0;
  bool finished = true;
  AuditRecord record;
  // An UplinkReply with this id then says whether the record is written, so that the traffic may leave.
  bool wants_reply = false;
};
BOOST_DESCRIBE_STRUCT(Report, (), (id, finished, record, wants_reply))

// The guest has rightly guessed an end of a cookie or a token that a secret has earned.
struct ReportGuessAtToken {
  static constexpr std::string_view kOp = "report_guess_at_token";
};
BOOST_DESCRIBE_STRUCT(ReportGuessAtToken, (), ())

// The reply is a failure unless the sandbox may call a model. Only the daemon can tell, since forks share
// their budget.
struct CheckBudget {
  static constexpr std::string_view kOp = "check_budget";
  uint64_t id = 0;
};
BOOST_DESCRIBE_STRUCT(CheckBudget, (), (id))

// The progress of one call to a model.
struct ReportTokens {
  static constexpr std::string_view kOp = "report_tokens";
  uint64_t id = 0;  // Unless it is 0, a reply comes once the daemon has stored the charge, or after a while.
  uint64_t call = 0;
  std::string model;
  policy::TokenCount charge;  // On top of the call's earlier charges.
  // What to charge on top of that, if this is the last that is heard of the call.
  policy::TokenCount pending;
};
BOOST_DESCRIBE_STRUCT(ReportTokens, (), (id, call, model, charge, pending))

struct Lookup {
  static constexpr std::string_view kOp = "lookup";
  uint64_t id = 0;
  std::string host;
};
BOOST_DESCRIBE_STRUCT(Lookup, (), (id, host))

// For SRV, TXT or MX records, by their number in DNS.
struct QueryRecords {
  static constexpr std::string_view kOp = "query_records";
  uint64_t id = 0;
  std::string host;
  uint16_t type = 0;
};
BOOST_DESCRIBE_STRUCT(QueryRecords, (), (id, host, type))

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
  // A push has these in place of its body.
  std::vector<policy::RefUpdate> refs;
  std::vector<policy::PushedCommit> commits;
};
BOOST_DESCRIBE_STRUCT(Question, (),
                      (destination, rule, tls, method, target, headers, secrets, body_base64, body_complete,
                       refs, commits))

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
  std::string dns_reply_base64;
};
BOOST_DESCRIBE_STRUCT(UplinkReply, (), (id, failure, addresses, dialled, approval, dns_reply_base64))

}  // namespace airlock::wire
