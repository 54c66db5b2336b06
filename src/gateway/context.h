#pragma once

#include <list>

#include "gateway/origins.h"

namespace airlock::gateway {

class Flow;

// What all of a gateway's connections share. The rulebook and credentials can change across any co_await.
struct Context {
  Context(Fd uplink_socket, Fd roots, const Executor& executor)
      : uplink(std::move(uplink_socket)),
        certificates(std::move(roots)),
        origins(uplink, certificates, executor) {}

  Uplink uplink;
  Certificates certificates;
  Origins origins;
  policy::Rulebook rulebook;
  std::vector<policy::Credential> credentials;
  std::vector<policy::Credential> former_credentials;  // The latest few, whose values may still be echoed.
  Condition reconfigured;
  std::list<Flow*> flows;
  Condition flow_ended;
};

}  // namespace airlock::gateway
