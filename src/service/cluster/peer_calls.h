// The calls that the daemons of a cluster make of each other, beside the clients' calls that they pass on.
// Each is a POST of its JSON to its path. Neighbouring releases run side by side, so add to these, and never
// change one.
#pragma once

#include "api/cluster.h"
#include "service/egress/approvals.h"
#include "wire/channel.h"

namespace airlock::service::peer {

// Says who is calling. It is one of the three values below.
inline constexpr std::string_view kCallerHeader = "Airlock-Peer-Caller";
inline constexpr std::string_view kHostCaller = "host";
inline constexpr std::string_view kOperatorCaller =
    "operator";  // At the Unix socket of the host that passes it on.
inline constexpr std::string_view kClientCaller = "client";  // It has its own key or token.

// Applies the latest changes to keys, projects and secrets.
struct ApplyChanges {
  static constexpr std::string_view kPath = "/apply-changes";
  using Reply = wire::Done;
};
BOOST_DESCRIBE_STRUCT(ApplyChanges, (), ())

struct ShipAuditRecords {
  static constexpr std::string_view kPath = "/ship-audit-records";
  using Reply = wire::Done;
  std::string project;
};
BOOST_DESCRIBE_STRUCT(ShipAuditRecords, (), (project))

struct ListApprovals {
  static constexpr std::string_view kPath = "/list-approvals";
  using Reply = std::vector<Waiting>;
  std::string project;
};
BOOST_DESCRIBE_STRUCT(ListApprovals, (), (project))

struct Measure {
  static constexpr std::string_view kPath = "/measure";
  using Reply = ResourceFigures;
  std::string sandbox;
};
BOOST_DESCRIBE_STRUCT(Measure, (), (sandbox))

// Claims the sandbox first.
struct Wake {
  static constexpr std::string_view kPath = "/wake";
  using Reply = wire::Done;
  std::string sandbox;
  Cause cause;
};
BOOST_DESCRIBE_STRUCT(Wake, (), (sandbox, cause))

struct RemoveSandbox {
  static constexpr std::string_view kPath = "/remove-sandbox";
  using Reply = wire::Done;
  std::string project;
  std::string sandbox;
  std::string actor;
};
BOOST_DESCRIBE_STRUCT(RemoveSandbox, (), (project, sandbox, actor))

struct SaveVolume {
  static constexpr std::string_view kPath = "/save-volume";
  using Reply = wire::Done;
  std::string project;
  std::string volume;
  Cause cause;
};
BOOST_DESCRIBE_STRUCT(SaveVolume, (), (project, volume, cause))

struct Evacuate {
  static constexpr std::string_view kPath = "/evacuate";
  using Reply = api::Drained;
  std::string actor;
};
BOOST_DESCRIBE_STRUCT(Evacuate, (), (actor))

}  // namespace airlock::service::peer
