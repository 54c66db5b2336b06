// Stores the tokens that one guest's shim has counted, and tells that shim whether a budget is spent.
#pragma once

#include "node/node.h"
#include "service/sandboxes/sandbox_store.h"

namespace airlock::service {

class TokenAccount {
 public:
  using Announce = std::function<Task<>(std::string reason)>;

  // The store and the record must outlive this. `announce` is called when a budget first refuses a call.
  TokenAccount(SandboxStore& store, const SandboxRecord& sandbox, Announce announce)
      : store_(store), sandbox_(sandbox), announce_(std::move(announce)) {}

  // It is safe to repeat, also in another daemon.
  Task<> take(node::Guest& guest, wire::MeterReading reading);
  // For a guest that has ended. It charges the calls which that has cut off.
  Task<> close();

 private:
  Task<> store(policy::TokensByModel counted);

  SandboxStore& store_;
  const SandboxRecord& sandbox_;
  Announce announce_;
  wire::MeterReading latest_;
  policy::TokensByModel stored_;
  uint64_t confirmed_wait_ = 0;
  std::optional<uint64_t> announced_limit_;
};

}  // namespace airlock::service
