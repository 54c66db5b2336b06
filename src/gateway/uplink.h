// The gateway's line to its shim.
#pragma once

#include <map>

#include "wire/channel.h"
#include "wire/gateway.h"

namespace airlock::gateway {

class Uplink {
 public:
  struct Dialled {
    Fd socket;
    policy::Destination destination;
  };

  explicit Uplink(Fd socket) : channel_(std::move(socket), wire::Channel::Descriptors::accept) {}

  // Sends what is queued, and delivers replies. Throws when the shim has gone.
  Task<> run();

  // These throw the shim's refusal as `forbidden`.
  Task<std::vector<policy::Address>> resolve(policy::HostName name);
  // Returns the DNS server's reply.
  Task<std::string> query_records(policy::HostName name, uint16_t type);
  Task<Dialled> dial(wire::Dial request);
  // Returns once a person has approved. `approval` is given the question's id, whatever the answer.
  Task<> ask(wire::Question question, std::string& approval);

  // It only queues, so that work which is being cancelled can still be recorded.
  void report(uint64_t id, bool finished, const AuditRecord& record, bool wants_reply = false);
  // Reports it as unfinished, and returns once the shim has written that down. Throws if the shim cannot.
  Task<> report_and_confirm(uint64_t id, const AuditRecord& record);
  void report_guess_at_token() { post(wire::make_call(wire::ReportGuessAtToken{})); }
  // Throws unless the sandbox may call a model.
  Task<> check_budget();
  void report_tokens(const wire::ReportTokens& report) { post(wire::make_call(report)); }
  // The same, but it returns once the daemon has stored the charge, or has had its time for that.
  Task<> store_tokens(wire::ReportTokens report);
  uint64_t new_id() { return ++last_id_; }
  // Await this before new work, so that the queue has a bound.
  Task<> catch_up();
  Task<> flush() { return channel_.flush(); }

 private:
  struct Pending {
    Event answered;
    wire::UplinkReply reply;
    Fd socket;
  };
  void post(const wire::Call& call);
  template <class Request>
  Task<> call(Request request, Pending& pending);
  Task<> wait_for_reply(uint64_t id, Pending& pending);
  Task<> send_queued();
  Task<> deliver_replies();

  wire::Channel channel_;
  Condition queued_;
  std::string report_text_;  // Kept for its capacity.
  uint64_t last_id_ = 0;
  std::map<uint64_t, Pending*> pending_;
  size_t questions_ = 0;
  Condition question_ended_;
};

}  // namespace airlock::gateway
