// A VMM's jail, with the shim's ends of the VMM's output.
#pragma once

#include "jail/jail.h"
#include "wire/channel.h"
#include "wire/shim.h"

namespace airlock::shim {

class VmmJail {
 public:
  // `later` builds the jail without the VMM's files, which takes most of the time, and leaves it waiting.
  enum class Start : uint8_t { now, later };

  // It takes the request's descriptors from `channel`.
  VmmJail(const wire::StartVmm& request, const Path& folder, const jail::NetworkNamespace& network,
          std::optional<uid_t> uid, wire::Channel& channel, Start start);

  // Returns false if this jail is of no use for that VMM. The folder may have been moved meanwhile.
  bool start_if_prepared_for(const wire::StartVmm& request, const Path& folder,
                             const jail::NetworkNamespace& network);

  jail::Jail& jail() { return jail_.value(); }
  Fd take_console() { return std::move(console_); }
  Fd take_events() { return std::move(events_); }

 private:
  std::optional<std::string> prepared_for_;
  std::vector<std::string> late_names_;
  std::optional<jail::Jail> jail_;
  Fd console_;
  Fd events_;
};

}  // namespace airlock::shim
