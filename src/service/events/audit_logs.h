// The audit logs of this host. Each sandbox has one, which its shims and the daemon both append to and which
// outlives it. Each project has one more, for what concerns no single sandbox.
#pragma once

#include <set>
#include <vector>

#include "audit/reader.h"
#include "base/async/task.h"
#include "model/actor.h"

namespace airlock::service {

// What a search needs to know of a log's sandbox. It is stored beside the log when the sandbox is removed.
struct LogOwner {
  std::optional<std::string> name;
  StringMap labels;
};
BOOST_DESCRIBE_STRUCT(LogOwner, (), (name, labels))

// The calls that are not tasks block, unless they say otherwise.
class AuditLogs {
 public:
  // `retention` is how long the log of a removed sandbox is kept; 0 is for ever.
  AuditLogs(Path folder, Duration retention) : folder_(std::move(folder)), retention_(retention) {}
  virtual ~AuditLogs() = default;

  // An empty id is the project's own log, here and below.
  audit::Log log(const std::string& project, const std::string& id) const;
  void create(const std::string& project, const std::string& id) const;

  // A record that cannot be written is reported, and stops nothing: a full disk must not lock people out.
  Task<> append(std::string project, std::vector<std::string> ids, AuditRecord record) const;
  // For calls that come in floods, such as keystrokes. Returns false if it has returned true for the same
  // call within the last minute. It is for the event loop alone.
  bool is_first_lately(const std::string& call);

  virtual audit::Reader open(const std::string& project, const std::string& id, int64_t offset,
                             audit::Filter filter = {}) const;
  // From a few megabytes before its end.
  virtual audit::Reader open_recent(const std::string& project, const std::string& id) const;
  // In order. With `since`, it leaves out those that have not been written to since then.
  virtual std::vector<std::string> ids_in(const std::string& project, std::optional<int64_t> since) const;

  // From now on it can be found by its name, until another sandbox of the name is removed.
  virtual void note_removal(const std::string& project, const std::string& id, const LogOwner& owner) const;
  virtual LogOwner removed_owner(const std::string& project, const std::string& id) const;
  // Returns its id.
  virtual std::optional<std::string> find_removed(const std::string& project,
                                                  const std::string& id_or_name) const;

  // A later project of the same name must not read them.
  virtual void set_aside(const std::string& project) const;
  void prune(const std::set<std::string>& living_ids) const;
  void copy_to(const Path& folder) const;

  // These are for a cluster. The first makes this host's latest records readable, and the second those of all
  // hosts.
  virtual Task<> ship(std::string /*project*/) { return yield(); }
  virtual Task<> gather(std::string /*project*/) { return yield(); }
  // What a log takes up beside the files that its shim sees.
  virtual uint64_t shipped_bytes(const std::string& /*project*/, const std::string& /*id*/) const {
    return 0;
  }
  // How often a reader that follows logs should look again.
  virtual Duration least_poll_interval() const { return 0ms; }

 protected:
  const Path& folder() const { return folder_; }
  Duration retention() const { return retention_; }

 private:
  Path folder_;
  Duration retention_;
  std::map<std::string, SteadyClock::time_point> recent_calls_;
};

}  // namespace airlock::service
