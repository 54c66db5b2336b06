// The shim's side of its gateway.
#pragma once

#include "jail/jail.h"
#include "shim/dialer.h"
#include "shim/network.h"
#include "shim/questions.h"
#include "shim/spool.h"
#include "wire/channel.h"

namespace airlock::shim {

class GatewayProcess {
 public:
  GatewayProcess(const wire::Prepare& request, const Path& folder, const jail::NetworkNamespace& network,
                 GatewayListeners listeners, std::optional<uid_t> uid);

  // Serves the gateway until it ends or misbehaves. After that the sandbox has no network.
  Task<> run();
  // Returns once the old settings are out of use. A gateway that does not take the new ones is killed.
  Task<> configure(wire::Configure settings);
  // Has it record what is under way, and end. It is given a moment for that.
  Task<> stop();
  void record_into(const Path& audit_file) { audit_ = AuditSpool(audit_file); }
  Questions& questions() { return questions_; }
  bool is_running() const { return jail_.has_value(); }

 private:
  Task<> serve_uplink(TaskGroup& calls, TaskGroup& relays);
  Task<> look_up(wire::Lookup request);
  Task<> dial(wire::Dial request, TaskGroup& relays);
  Task<> ask(wire::Ask request, std::string approval);
  Task<> reply(wire::UplinkReply message, std::optional<Error> error, std::vector<Fd> attached = {});

  Path log_file_;
  Dialer dialer_;
  Questions questions_;
  AuditSpool audit_;
  Fd output_;
  std::unique_ptr<wire::Channel> settings_;
  AsyncMutex settings_turn_;
  std::unique_ptr<wire::Channel> uplink_;
  std::optional<jail::Jail> jail_;
  bool stopping_ = false;
  Event ended_;
};

}  // namespace airlock::shim
