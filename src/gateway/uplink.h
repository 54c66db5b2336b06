// The gateway's line to its shim.
#pragma once

#include <map>

#include "wire/channel.h"
#include "wire/gateway.h"

namespace airlock::gateway {

class Uplink {
 public:
  explicit Uplink(Fd socket) : channel_(std::move(socket), wire::Channel::Descriptors::accept) {}

  // Delivers replies. Throws when the shim has gone.
  Task<> run();

  // These throw the shim's refusal as `forbidden`.
  Task<std::vector<policy::Address>> resolve(policy::HostName name);
  Task<Fd> dial(policy::HostName name, uint16_t port);
  Task<> record(const wire::AuditRecord& record) { return channel_.send(wire::make_call(record)); }

 private:
  struct Pending {
    Event answered;
    wire::LookupReply reply;
    Fd socket;
  };
  Task<> ask(wire::Lookup lookup, Pending& pending);

  wire::Channel channel_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Pending*> pending_;
};

// Marks a record as denied if the error is a refusal, and as failed otherwise.
void note_error(wire::AuditRecord& record, const Error& error);

}  // namespace airlock::gateway
