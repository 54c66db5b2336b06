// All that one MCP server has made. The model knows each thing by a name that means something only here, and
// no text of its own ever becomes an id, so it can reach nothing else. Any thread may call.
#pragma once

#include <mutex>

#include "cli/commands/sandbox_plan.h"
#include "cli/session/reconnect.h"

namespace airlock::cli::mcp {

inline constexpr const char* kFirstSandbox = "main";

struct SandboxRef {
  client::Client client;
  std::string id;
  std::string user;  // Whom its commands run as.

  // For a call that is safe to repeat after a restart of the daemon.
  template <class Route>
  auto call(const api::Call<Route>& target, const typename Route::Body& body = {}) const {
    return retrying(client, [&] { return client.call(target, body); });
  }
};

class SessionResources {
 public:
  SessionResources(const CreateOptions& sandbox, const McpOptions& options)
      : plan_(sandbox), options_(options) {}
  SessionResources(const SessionResources&) = delete;
  SessionResources& operator=(const SessionResources&) = delete;
  ~SessionResources() { close(); }

  // The first sandbox is made when it is first needed, and again if it has been removed.
  SandboxRef find(const std::string& sandbox);
  // These return the new names.
  Strings fork(const std::string& sandbox, size_t count);
  std::string snapshot(const std::string& sandbox);
  void roll_back(const std::string& sandbox, const std::string& snapshot);
  // A sandbox or a snapshot.
  void remove(const std::string& name);
  // Brings back the work on a repository, removes all that is not to be kept, and makes nothing from then on.
  void close() noexcept;

  std::mutex editing;  // Held by a write, and by an edit from its read onwards.

 private:
  SandboxRef find_locked(const std::string& sandbox);
  void add(const std::string& name, std::unique_ptr<Lease> lease);
  void require_room(size_t count) const;

  const SandboxPlan plan_;
  const McpOptions options_;
  std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Lease>> sandboxes_;
  std::map<std::string, SandboxRef> snapshots_;
  size_t forks_made_ = 0;
  size_t snapshots_made_ = 0;
  bool closed_ = false;
};

}  // namespace airlock::cli::mcp
