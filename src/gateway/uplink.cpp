#include "gateway/uplink.h"

namespace airlock::gateway {

Task<> Uplink::run() {
  for (;;) {
    auto reply = co_await channel_.receive<wire::LookupReply>();
    Fd socket;
    try {
      if (reply.has_socket) socket = channel_.take_descriptor();
    } catch (const Error& error) {
      reply.failure = {error.code(), error.what()};
    }
    const auto found = pending_.find(reply.id);
    if (found == pending_.end()) continue;
    found->second->reply = std::move(reply);
    found->second->socket = std::move(socket);
    found->second->answered.set();
  }
}

Task<> Uplink::ask(wire::Lookup lookup, Pending& pending) {
  lookup.id = ++last_id_;
  pending_[lookup.id] = &pending;
  const ScopeExit forget([&] { pending_.erase(lookup.id); });
  co_await channel_.send(wire::make_call(lookup));
  co_await pending.answered.wait();
  if (const auto& failure = pending.reply.failure) throw Error(failure->code, failure->message);
}

Task<std::vector<policy::Address>> Uplink::resolve(policy::HostName name) {
  Pending pending;
  co_await ask({.host = name.str()}, pending);
  co_return std::move(pending.reply.addresses);
}

Task<Fd> Uplink::dial(policy::HostName name, uint16_t port) {
  Pending pending;
  co_await ask({.host = name.str(), .port = port}, pending);
  co_return std::move(pending.socket);
}

void note_error(wire::AuditRecord& record, const Error& error) {
  const bool refusal = error.code() == Code::forbidden || error.code() == Code::invalid_request ||
                       error.code() == Code::too_large;
  record.verdict = refusal ? wire::AuditVerdict::denied : wire::AuditVerdict::failed;
  record.reason = error.what();
}

}  // namespace airlock::gateway
