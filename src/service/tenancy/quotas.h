// What each project has been promised, held against its quota and against the host. Whatever takes up room
// owns a claim from before it is made, so that no work is begun which could not be kept. The catalog checks
// the quota again when it stores the result, which also holds among several writers. In a cluster this
// counts only the work of this host. This is for the event loop alone.
#pragma once

#include "base/async/task.h"
#include "model/footprint.h"
#include "service/tenancy/projects.h"

namespace airlock::service {

class Quotas {
 public:
  class Claim {
   public:
    // One that counts nothing.
    Claim() = default;
    Claim(Quotas& quotas, std::string project) : quotas_(&quotas), project_(std::move(project)) {}
    Claim(Claim&& other) noexcept
        : quotas_(std::exchange(other.quotas_, nullptr)),
          project_(std::move(other.project_)),
          held_(other.held_) {}
    Claim& operator=(Claim&&) = delete;
    ~Claim() { set({}); }

    // Throws what require_within_quota() does, or host_full.
    void resize(const Footprint& wanted);
    // In a cluster, throws what the catalog would once the work was done, since other hosts' claims count
    // too.
    Task<> require_room_in_cluster(Footprint wanted) const;
    // For what exists already.
    void set(const Footprint& actual);
    // Leaves its footprint counted, for reattach() to take over.
    void detach() { quotas_ = nullptr; }

   private:
    friend Quotas;

    Quotas* quotas_ = nullptr;
    std::string project_;
    Footprint held_;
  };

  Quotas(const Projects& projects, uint64_t max_guests, std::function<uint64_t()> available_memory_mib)
      : projects_(projects),
        max_guests_(max_guests),
        available_memory_mib_(std::move(available_memory_mib)) {}

  Claim claim(const std::string& project, const Footprint& wanted);
  Claim claim_existing(const std::string& project, const Footprint& actual);
  Claim reattach(const std::string& project, const Footprint& counted);
  Footprint usage(const std::string& project) const;
  uint64_t max_guests() const { return max_guests_; }
  uint64_t guest_count() const;
  // How many more guests this host would take now.
  uint64_t room_for_guests() const;
  // A host that is being drained takes none.
  void set_draining(bool is_draining) { is_draining_ = is_draining; }
  // For a cluster: how to learn what a project has on all hosts.
  void set_shared_usage(std::function<Task<Footprint>(std::string)> usage_of) {
    shared_usage_of_ = std::move(usage_of);
  }

 private:
  void require_room_on_host(uint64_t more_guests) const;

  const Projects& projects_;
  uint64_t max_guests_;
  std::function<uint64_t()> available_memory_mib_;
  std::function<Task<Footprint>(std::string)> shared_usage_of_;
  std::map<std::string, Footprint> usage_;
  bool is_draining_ = false;
};

}  // namespace airlock::service
