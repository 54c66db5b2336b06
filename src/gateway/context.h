#pragma once

#include <list>
#include <set>

#include <netinet/in.h>

#include "base/units.h"
#include "gateway/dns/recent_names.h"
#include "gateway/origins.h"
#include "gateway/secrets/keyring.h"

namespace airlock::gateway {

class Flow;

// What all of a gateway's connections share. The rulebook and the keyring can change across any co_await.
struct Context {
  Context(Fd uplink_socket, Fd roots, const Executor& executor)
      : uplink(std::move(uplink_socket)),
        certificates(std::move(roots)),
        origins(uplink, certificates, executor) {
    keyring.suspicion.on_first_overlap = [this] { uplink.report_guess_at_token(); };
  }

  // How much of one body may be read before any of it is passed on. It shrinks under load, to bound memory.
  size_t gather_limit() const { return flows.size() <= 64 ? kMiB : 32 * kKiB; }

  // Where the guest meant a connection to go, before the packet rules redirected it here.
  std::function<sockaddr_in(int socket)> destination_of;
  Uplink uplink;
  Certificates certificates;
  Origins origins;
  policy::Rulebook rulebook;
  Keyring keyring;
  bool has_token_budget = false;
  RecentNames recent_names;
  // The cancel keys of the PostgreSQL sessions that are open. A guest can cancel no other session's query.
  std::multiset<std::string> cancel_keys;
  // Of all the requests' bodies that are held back, to be signed or judged.
  uint64_t held_body_bytes = 0;
  Condition reconfigured;
  std::list<Flow*> flows;
  Condition flow_ended;
};

}  // namespace airlock::gateway
