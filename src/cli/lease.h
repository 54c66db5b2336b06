// Making a sandbox from the options of `create`.
#pragma once

#include "cli/actions.h"
#include "cli/copy.h"
#include "cli/repository.h"

namespace airlock::cli {

// A new sandbox that goes when this does, unless it is kept. The daemon ties it to the connection that made
// it, so it also goes if we are killed.
class Lease {
 public:
  // `connection` is the one that has made `sandbox`.
  Lease(client::Client client, std::shared_ptr<client::Response> connection, json::value sandbox,
        bool shared = false);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  const client::Client& client() const { return client_; }
  const json::value& sandbox() const { return sandbox_; }
  const std::string& id() const { return id_; }
  bool is_kept() const { return kept_; }
  void keep();

 private:
  client::Client client_;
  std::shared_ptr<client::Response> connection_;
  json::value sandbox_;
  std::string id_;
  bool kept_;
  bool shared_;  // Another try with the same idempotency key may have kept it since.
};

class SandboxPlan {
 public:
  // Reads the policy file, and throws for the mistakes that can be found without a daemon.
  explicit SandboxPlan(const CreateOptions& options);
  // What is copied in belongs to `owner`, or else to the template's user.
  std::unique_ptr<Lease> make(std::string owner, bool announce) const;

 private:
  CreateOptions options_;
  json::object body_;
  std::vector<Placement> placements_;
  std::optional<Repository> repository_;
};

}  // namespace airlock::cli
