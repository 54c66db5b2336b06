// What the rest of the service knows of other hosts. This class itself is for a single host, which has none.
#pragma once

#include "base/async/task.h"
#include "model/event.h"
#include "model/sandbox.h"

namespace airlock::service {

class Hosts {
 public:
  virtual ~Hosts() = default;

  // Empty on a single host, whose sandboxes' rows name no host either.
  virtual std::optional<std::string> own_id() const { return std::nullopt; }
  bool is_cluster() const { return own_id().has_value(); }
  // On the boot clock: until when this host's guests may run. Any thread may ask.
  virtual std::optional<int64_t> lease_deadline() const { return std::nullopt; }
  // Whether it is this host's turn to do what only one host has to do.
  virtual bool is_caretaker() const { return true; }
  virtual bool is_draining() const { return false; }
  virtual bool is_live(const std::string& /*id*/) const { return false; }

  // Both follow a stored change of a key, a project or a secret. The first waits only briefly. The second
  // returns once every host has applied the change or has lost its lease.
  virtual Task<> announce_change() { return yield(); }
  virtual Task<> wait_until_applied() { return yield(); }

  // Has every host that answers store the audit records that it has of this project.
  virtual Task<> gather_audit_records(std::string /*project*/) { return yield(); }
  // For a suspended sandbox that is in the bucket. Throws if no other host takes it.
  virtual Task<> wake_elsewhere(std::string /*id*/, Cause /*cause*/) {
    fail(Code::host_full, "there is no other host");
  }
  // Has the host of a volume's writer save what that has written.
  virtual Task<> save_volume_on(std::string /*host*/, std::string /*project*/, std::string /*volume*/,
                                Cause /*cause*/) {
    fail(Code::host_not_found, "there is no other host");
  }
};

}  // namespace airlock::service
