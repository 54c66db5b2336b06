// The calls that airlock-shim answers, beside Configure and ListFeatures, and the files that it keeps in its
// folder.
#pragma once

#include "model/guest.h"
#include "wire/gateway.h"

namespace airlock::wire {

inline constexpr int kShimListenerFd = 3;

inline constexpr std::string_view kShimSocketFile = "shim.sock";
inline constexpr std::string_view kShimLogFile = "shim.log";
inline constexpr std::string_view kGatewayLogFile = "gateway.log";
inline constexpr std::string_view kConsoleFile = "console.log";
// The folders of its cgroups, one a line, for whoever clears up after a shim that was killed.
inline constexpr std::string_view kCgroupsFile = "cgroups";
// Says how the VMM ended.
inline constexpr std::string_view kExitFile = "exit";

// A link whose target says why a write of the VMM to its disk failed. A link needs no room of its own.
inline constexpr std::string_view kDamageFile = "damage";
// Where the VMM sees the files that it is given.
inline constexpr std::string_view kJailFolder = "/vm";

struct Proxy {
  std::string host;
  uint16_t port = 0;
  std::string authorization;  // The value of Proxy-Authorization, or empty.
  policy::Rules bypass;
  // Whether '*' may be used through it, although what it resolves cannot be checked.
  bool any_host = false;
};
BOOST_DESCRIBE_STRUCT(Proxy, (), (host, port, authorization, bypass, any_host))

// The operator's settings for the way out.
struct Egress {
  std::vector<std::string> dns_servers;  // Empty for the host's own.
  std::vector<policy::Cidr> allow_private;
  std::string roots_file;
  std::vector<uint16_t> daemon_ports;  // Refused on this host's addresses, even if their range is open.
  std::optional<Proxy> proxy;
  std::vector<policy::Cidr> cluster_ranges;  // Refused even if they are open.
  std::vector<std::string>
      cluster_endpoints;  // The same for addresses with a port, as SocketAddress writes them.
};
BOOST_DESCRIBE_STRUCT(Egress, (),
                      (dns_servers, allow_private, roots_file, daemon_ports, proxy, cluster_ranges,
                       cluster_endpoints))

struct JailStrength {
  bool own_uids = false;
  bool fully_capped = false;
  std::string caps;  // For people.
};
BOOST_DESCRIBE_STRUCT(JailStrength, (), (own_uids, fully_capped, caps))

struct DescribeJail {
  static constexpr std::string_view kOp = "describe_jail";
  using Reply = JailStrength;
};
BOOST_DESCRIBE_STRUCT(DescribeJail, (), ())

// The first call: makes the network namespace and starts the gateway, which allows nothing until it is
// configured.
struct Prepare {
  static constexpr std::string_view kOp = "prepare";
  using Reply = Done;
  std::string gateway_program;
  Egress egress;
  uint64_t network_mib = 0;  // A second, on the egress tap, for a VMM that cannot limit it. 0 is no limit.
  std::optional<std::string> audit_file;  // Without one, nothing is forwarded.
  // It has no sandbox yet. A Claim follows on the same connection, and if that closes first, the shim ends.
  bool standby = false;
  // Where guests' disks are, as a disk::Space takes it.
  std::string data_folder;
  std::optional<std::string> pool_image;
  std::optional<std::string> cgroup;  // The folder of a cgroup that the shim moves into first.
};
BOOST_DESCRIBE_STRUCT(Prepare, (),
                      (gateway_program, egress, network_mib, audit_file, standby, data_folder, pool_image,
                       cgroup))

struct Claim {
  static constexpr std::string_view kOp = "claim";
  using Reply = Done;
  std::string folder;  // Where its own has been moved to.
  std::string audit_file;
};
BOOST_DESCRIBE_STRUCT(Claim, (), (folder, audit_file))

// The disk that the VMM's guest writes to, and how the shim learns that a write to it has failed.
struct GuardedDisk {
  std::string file;                  // One of the writable names.
  std::vector<std::string> volumes;  // More of them. Writes to these are guarded too.

  // Texts that the VMM then prints on its console.
  std::vector<std::string> failure_messages;
  // The VMM serves QMP on one more descriptor, after those of the call, and reports failures there.
  bool reports_by_qmp = false;
};
BOOST_DESCRIBE_STRUCT(GuardedDisk, (), (file, volumes, failure_messages, reports_by_qmp))

struct VmmStarted {
  bool in_prepared_jail = false;  // It then has the descriptors of PrepareJail, and not those of this call.
};
BOOST_DESCRIBE_STRUCT(VmmStarted, (), (in_prepared_jail))

// Starts the VMM in its jail. Descriptors that come with the call become its 3, 4 and so on.
struct StartVmm {
  static constexpr std::string_view kOp = "start_vmm";
  using Reply = VmmStarted;
  std::string program;
  std::vector<std::string> arguments;
  std::vector<std::string> read_only;  // Names in the sandbox's folder.
  std::vector<std::string> writable;
  std::vector<std::string> host_data;  // The VMM's own files, such as firmware: read-only, at the same paths.
  bool kvm = false;
  size_t descriptors = 0;
  uint32_t cpu_percent = 0;
  uint64_t memory_bytes = 0;
  uint64_t file_bytes = 0;
  GuardedDisk disk;
  // Once the VMM has mapped this file, by its path in the jail, it may not map fresh memory over any other.
  std::optional<std::string> never_remap;
};
BOOST_DESCRIBE_STRUCT(StartVmm, (),
                      (program, arguments, read_only, writable, host_data, kvm, descriptors, cpu_percent,
                       memory_bytes, file_bytes, disk, never_remap))

// For a shim that stands by: makes the jail for this VMM, whose files need not exist yet. If a different VMM
// is started after all, it gets a new jail.
struct PrepareJail {
  static constexpr std::string_view kOp = "prepare_jail";
  using Reply = Done;
  StartVmm vmm;
};
BOOST_DESCRIBE_STRUCT(PrepareJail, (), (vmm))

struct ToolMount {
  std::string source;
  std::string target;
  bool writable = false;
};
BOOST_DESCRIBE_STRUCT(ToolMount, (), (source, target, writable))

struct ToolNetwork {
  Egress egress;
  policy::Rulebook rulebook;
};
BOOST_DESCRIBE_STRUCT(ToolNetwork, (), (egress, rulebook))

struct ToolExit {
  int code = 0;
  bool oom_killed = false;
  std::string dial_failure;  // The last, if there was one.
};
BOOST_DESCRIBE_STRUCT(ToolExit, (), (code, oom_killed, dial_failure))

// The only call of a shim that has no sandbox: runs a program in a jail, with the three descriptors that come
// with the call. It is answered when that has ended. The shim ends with the connection.
struct RunTool {
  static constexpr std::string_view kOp = "run_tool";
  using Reply = ToolExit;
  std::string program;
  std::vector<std::string> arguments;
  std::vector<std::string> env;
  std::vector<ToolMount> mounts;
  uint64_t file_bytes = 0;
  std::optional<uint32_t> uid;         // In place of a spare uid, to read a private file that this one owns.
  std::optional<ToolNetwork> network;  // Through a proxy that its environment names.
};
BOOST_DESCRIBE_STRUCT(RunTool, (), (program, arguments, env, mounts, file_bytes, uid, network))

// The reply brings that many unconnected TCP sockets from inside the namespace.
struct MakeSockets {
  static constexpr std::string_view kOp = "sockets";
  // Making sockets in the namespace costs a fork, so they are fetched a few at a time.
  static constexpr size_t kUsualCount = 8;
  using Reply = Done;
  size_t count = 1;
};
BOOST_DESCRIBE_STRUCT(MakeSockets, (), (count))

// The reply brings the VMM's /proc files: maps, pagemap and mem. Only an ancestor is sure to be allowed to
// open them.
struct OpenVmmMemory {
  static constexpr std::string_view kOp = "vmm_memory";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(OpenVmmMemory, (), ())

struct VmmUsage {
  uint64_t private_bytes = 0;  // In memory or swap. It is at least what the guest has written.
  uint64_t cpu_ms = 0;
  // By the guest, on its egress tap.
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(VmmUsage, (), (private_bytes, cpu_ms, sent_bytes, received_bytes))

struct MeasureVmm {
  static constexpr std::string_view kOp = "measure_vmm";
  using Reply = VmmUsage;
};
BOOST_DESCRIBE_STRUCT(MeasureVmm, (), ())

struct GetNetworkStatus {
  static constexpr std::string_view kOp = "network_status";
  using Reply = NetworkStatus;
};
BOOST_DESCRIBE_STRUCT(GetNetworkStatus, (), ())

struct Approval {
  std::string id;
  int64_t asked_at = 0;
  int64_t expires_at = 0;
  Question question;
};
BOOST_DESCRIBE_STRUCT(Approval, (), (id, asked_at, expires_at, question))

// Those that wait for an answer.
struct Approvals {
  uint64_t revision = 0;
  std::vector<Approval> items;
};
BOOST_DESCRIBE_STRUCT(Approvals, (), (revision, items))

// Answered when the revision is no longer `known`, or after half a minute.
struct WatchApprovals {
  static constexpr std::string_view kOp = "watch_approvals";
  using Reply = Approvals;
  uint64_t known = 0;
};
BOOST_DESCRIBE_STRUCT(WatchApprovals, (), (known))

struct AnswerApproval {
  static constexpr std::string_view kOp = "answer_approval";
  using Reply = Approvals;
  std::string id;
  bool approved = false;
  std::string reason;  // For the guest, with a denial.
};
BOOST_DESCRIBE_STRUCT(AnswerApproval, (), (id, approved, reason))

// All that one shim's gateways have reported of calls to models.
struct MeterReading {
  std::string meter;  // Names this shim's count. It is empty until the first call.
  policy::TokensByModel charged;
  policy::TokensByModel pending;  // For the calls that are under way.
  // The gateway's waits for the daemon are numbered. These are the latest, and the latest CheckBudget.
  uint64_t latest_wait = 0;
  uint64_t latest_check = 0;
};
BOOST_DESCRIBE_STRUCT(MeterReading, (), (meter, charged, pending, latest_wait, latest_check))

// The daemon has stored the reading that had this `latest_wait`, and has then read the budgets.
struct ConfirmReading {
  static constexpr std::string_view kOp = "confirm_reading";
  using Reply = Done;
  uint64_t latest_wait = 0;
  std::optional<std::string> refusal;  // Why no model may be called.
};
BOOST_DESCRIBE_STRUCT(ConfirmReading, (), (latest_wait, refusal))

// What a shim has noticed, perhaps while no daemon was running.
struct Health {
  uint64_t revision = 0;
  bool paused_for_space = false;
  std::optional<std::string> damage;  // Why a write to the guest's disk failed.
  uint64_t gateway_restarts = 0;
  uint64_t gateway_restarts_reported = 0;
  bool has_guessed_at_token = false;
  MeterReading tokens;
};
BOOST_DESCRIBE_STRUCT(Health, (),
                      (revision, paused_for_space, damage, gateway_restarts, gateway_restarts_reported,
                       has_guessed_at_token, tokens))

// Answered when the revision is no longer `known`, which is never 0.
struct WatchHealth {
  static constexpr std::string_view kOp = "watch_health";
  using Reply = Health;
  uint64_t known = 0;
  uint64_t gateway_restarts_reported = 0;
};
BOOST_DESCRIBE_STRUCT(WatchHealth, (), (known, gateway_restarts_reported))

// Frees the space that the guest has freed, if it has written since the last time.
struct ReclaimSpace {
  static constexpr std::string_view kOp = "reclaim_space";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(ReclaimSpace, (), ())

// Lets a guest that is paused for want of space write a little more, slowly, so that its user can get in.
struct AllowMoreWrites {
  static constexpr std::string_view kOp = "allow_more_writes";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(AllowMoreWrites, (), ())

// The host is shutting down, and the daemon will suspend this guest. A SIGTERM must leave it time for that.
struct ExpectSuspend {
  static constexpr std::string_view kOp = "expect_suspend";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(ExpectSuspend, (), ())

// In a cluster, another host may take the sandbox over once this host's lease has ended. So from the
// deadline, which is on the boot clock, the shim keeps its guest stopped and its gateway down, until it is
// given a later one.
struct ExtendHostLease {
  static constexpr std::string_view kOp = "extend_host_lease";
  using Reply = Done;
  int64_t deadline = 0;
};
BOOST_DESCRIBE_STRUCT(ExtendHostLease, (), (deadline))

// The reply brings the shim's pidfd. SIGINT ends a shim at once, with all that it owns; so does the end of
// its VMM. SIGTERM and SIGHUP do so after the guest has written out its page cache.
struct Identify {
  static constexpr std::string_view kOp = "identify";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(Identify, (), ())

}  // namespace airlock::wire
