// What each project has been promised, held against its quota and against the host. Whatever takes up room
// owns a claim from before it is made, so calls that race cannot together get past a limit. This is for the
// event loop alone.
#pragma once

#include "model/snapshot.h"
#include "service/tenancy/projects.h"

namespace airlock::service {

struct Footprint {
  uint64_t sandboxes = 0;
  uint64_t guests = 0;  // The sandboxes that are starting, running or paused.
  uint64_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
};

// Sandboxes count with the size that they may grow to. That includes their memory, which a suspend or a
// snapshot puts on the disk.
Footprint footprint_of_running(MachineSize size, uint64_t count = 1);
Footprint footprint_of(const SandboxRecord& sandbox);
Footprint footprint_of(const SnapshotRecord& snapshot);
Footprint footprint_of(const TemplateRecord& record);
// For each resource separately, the larger of the two amounts.
Footprint larger_of(const Footprint& a, const Footprint& b);

class Quotas {
 public:
  class Claim {
   public:
    Claim(Quotas& quotas, std::string project) : quotas_(&quotas), project_(std::move(project)) {}
    Claim(Claim&& other) noexcept
        : quotas_(std::exchange(other.quotas_, nullptr)),
          project_(std::move(other.project_)),
          held_(other.held_) {}
    Claim& operator=(Claim&&) = delete;
    ~Claim() { set({}); }

    // Throws quota_exceeded or host_full if that is more than is left, and insufficient_resources if it is
    // more than the whole quota. What does not grow is never refused.
    void resize(const Footprint& wanted);
    // For what exists already.
    void set(const Footprint& actual);

   private:
    Quotas* quotas_;
    std::string project_;
    Footprint held_;
  };

  Quotas(const Projects& projects, uint64_t max_guests, std::function<uint64_t()> available_memory_mib)
      : projects_(projects),
        max_guests_(max_guests),
        available_memory_mib_(std::move(available_memory_mib)) {}

  Claim claim(const std::string& project, const Footprint& wanted);
  Claim claim_existing(const std::string& project, const Footprint& actual);
  Footprint usage(const std::string& project) const;
  uint64_t max_guests() const { return max_guests_; }

 private:
  void require_room_on_host(uint64_t more_guests) const;

  const Projects& projects_;
  uint64_t max_guests_;
  std::function<uint64_t()> available_memory_mib_;
  std::map<std::string, Footprint> usage_;
};

}  // namespace airlock::service
