// The hosts of a cluster and their leases, which are all timed by the database's clock. Calls block.
#pragma once

#include "base/clock.h"
#include "model/host.h"
#include "store/catalog/database.h"

namespace airlock::store {

class HostTable {
 public:
  explicit HostTable(Database& database) : database_(database) {}

  struct Renewal {
    Duration lease{};
    Duration lost_after{};
    int64_t applied_revision = 0;  // It never goes back.
  };
  // Adds the host if it is new, and takes it back if it was lost. Returns whether it was.
  bool renew(const HostRecord& host, const Renewal& renewal);
  // In the order in which they joined.
  std::vector<HostStatus> all();
  void set_draining(const std::string& id, bool is_draining);

  // Does nothing if the host has renewed its lease in time. Returns whether it has declared it lost.
  bool declare_lost(const std::string& id);
  // Runs `work` in a transaction during which the host cannot come back. Returns false, having done nothing,
  // if it is back already.
  bool while_lost(const std::string& id, const std::function<void()>& work);
  // Forgets those that have been lost for a week.
  void prune();

 private:
  Database& database_;
};

}  // namespace airlock::store
