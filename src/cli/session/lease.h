// A sandbox that goes with this process, unless it is kept.
#pragma once

#include <thread>

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli {

// For the call that makes the sandbox. A network can be away for longer than a process on the same host.
int64_t lease_ms_for(const client::Client& client);

// A thread holds the sandbox's lease, through restarts of the daemon. If we are killed, it runs out.
class Lease {
 public:
  // `shared` is for a sandbox that another try with the same idempotency key may keep.
  Lease(client::Client client, api::Sandbox sandbox, bool shared = false);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  const client::Client& client() const { return client_; }
  const api::Sandbox& sandbox() const { return sandbox_; }
  const std::string& id() const { return sandbox_.id; }
  bool is_kept() const { return kept_; }
  void keep();

  // From now on the sandbox is not removed before its work is in this repository, even if we are killed.
  void return_work_to(const Git& repository);

  // Brings the work back now, so that end() does not. Returns the branch of what was checked out, if that had
  // changed.
  const OptionalString& bring_work_back();
  // Brings its work back, and removes it unless it is kept. If some work does not come back, it is kept, with
  // a message. Returns false if that was for a failure.
  bool end();
  bool has_unsaved_work() const { return has_unsaved_work_; }

 private:
  void hold() const;
  bool wait_for(int fd, int timeout_ms) const;
  bool save_work();

  client::Client client_;
  api::Sandbox sandbox_;

  bool kept_;
  bool shared_;
  bool has_ended_ = false;
  bool has_unsaved_work_ = false;
  std::optional<bool> is_saved_;  // Empty until that has been tried.
  OptionalString work_branch_;
  std::optional<Git> repository_;
  Pipe stop_ = make_pipe();
  std::jthread holder_;
};

}  // namespace airlock::cli
