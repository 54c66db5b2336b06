// The shim's side of its gateway.
#pragma once

#include "jail/jail.h"
#include "outbound/dialer.h"
#include "shim/egress/audit_spool.h"
#include "shim/egress/questions.h"
#include "shim/egress/token_meter.h"
#include "shim/health.h"
#include "shim/host_lease.h"
#include "shim/network.h"
#include "wire/channel.h"

namespace airlock::shim {

class GatewayProcess {
 public:
  // `folder` is the shim's, which may move. It, `network`, `health` and `lease` must outlive this.
  GatewayProcess(wire::Prepare request, const Path& folder, const jail::NetworkNamespace& network,
                 GatewayListeners listeners, std::optional<uid_t> uid, Health& health, HostLease& lease);

  // Serves the gateway until stop(). One that ends or misbehaves is replaced, and given the latest settings.
  Task<> run();
  // Returns once the old settings are out of use. A gateway that does not take the new ones is killed.
  Task<> configure(wire::Configure settings);

  // Those that both this shim and its gateway have.
  wire::Features features() const;

  // Has it record what is under way, and end. It is given a moment for that.
  Task<> stop();
  // Cuts all its connections. The next gateway starts only while the host has its lease.
  void kill();

  void record_into(const Path& audit_file) { audit_.record_into(audit_file); }
  Questions& questions() { return questions_; }
  TokenMeter& meter() { return meter_; }
  bool is_running() const { return jail_.has_value(); }

 private:
  // Why nothing may leave now.
  std::optional<Error> obstacle(std::optional<uint64_t> record = {}) const;
  void launch();
  Task<> relaunch();
  Task<> send_settings();
  Task<> check_and_send_settings();
  Task<> keep_gateway_running();
  void take_report(wire::Report report);
  // Writes the reports that were taken, and only then answers those that wait for that.
  void confirm_reports();
  Task<> serve_until_gone();
  Task<> serve_uplink(TaskGroup& calls, TaskGroup& relays);
  Task<> look_up(wire::Lookup request);
  Task<> query_records(wire::QueryRecords request);
  Task<> dial(wire::Dial request, TaskGroup& relays);
  Task<> ask(wire::Ask request, std::string approval);
  Task<> reply_after(uint64_t id, Task<> work);
  Task<> reply(wire::UplinkReply message, std::optional<Error> error, std::vector<Fd> attached = {});

  wire::Prepare request_;
  const Path& folder_;
  const jail::NetworkNamespace& network_;
  GatewayListeners listeners_;  // Kept open, so that the guest's connections wait for the next gateway.
  std::optional<uid_t> uid_;
  Health& health_;
  HostLease& lease_;
  std::optional<wire::Configure> latest_settings_;
  std::optional<wire::Features> gateway_features_;  // Once the current gateway has been asked.
  outbound::Dialer dialer_;
  Questions questions_;
  TokenMeter meter_{health_};
  AuditSpool audit_;
  std::vector<wire::UplinkReply> unconfirmed_;
  Fd output_;
  std::unique_ptr<wire::Channel> settings_;
  AsyncMutex settings_mutex_;
  std::unique_ptr<wire::Channel> uplink_;
  std::optional<jail::Jail> jail_;
  bool stopping_ = false;
  Event ended_;
};

}  // namespace airlock::shim
