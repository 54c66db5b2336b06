#include "service/tenancy/quotas.h"

namespace airlock::service {
namespace {

// Memory is taken only as it is written, so a guest is let in if there is about what it needs to start.
constexpr uint64_t kStartingGuestMib = 64;
constexpr uint64_t kMemoryReserveMib = 256;

}  // namespace

void Quotas::Claim::resize(const Footprint& wanted) {
  require_within_quota(quotas_->projects_.get(project_), quotas_->usage(project_), held_, wanted);
  if (wanted.guests > held_.guests) quotas_->require_room_on_host(wanted.guests - held_.guests);
  set(wanted);
}

Task<> Quotas::Claim::require_room_in_cluster(Footprint wanted) const {
  if (!quotas_->shared_usage_of_) co_return;
  const ProjectRecord project = quotas_->projects_.get(project_);
  const auto& [sandboxes, cpus, memory_mib, disk_mib] = project.quota;
  if (sandboxes || cpus || memory_mib || disk_mib)
    require_within_quota(project, co_await quotas_->shared_usage_of_(project_), held_, wanted);
}

void Quotas::Claim::set(const Footprint& actual) {
  if (quotas_ == nullptr) return;
  recount(quotas_->usage_[project_], held_, actual);
  held_ = actual;
}

uint64_t Quotas::guest_count() const {
  uint64_t guests = 0;
  for (const auto& [project, usage] : usage_) guests += usage.guests;
  return guests;
}

uint64_t Quotas::room_for_guests() const {
  const uint64_t memory_mib = std::max(available_memory_mib_(), kMemoryReserveMib) - kMemoryReserveMib;
  return is_draining_
             ? 0
             : std::min(max_guests_ - std::min(guest_count(), max_guests_), memory_mib / kStartingGuestMib);
}

// Its messages say nothing of what other projects have.
void Quotas::require_room_on_host(uint64_t more_guests) const {
  if (is_draining_)
    fail(Code::host_full, "this host is drained, and takes no sandboxes: airlock host undrain undoes that");
  if (guest_count() + more_guests > max_guests_) {
    fail(more_guests > max_guests_ ? Code::insufficient_resources : Code::host_full,
         "this host runs at most {} sandboxes at once, by its setting max_running: try again when some have "
         "been suspended or removed",
         max_guests_);
  }
  if (available_memory_mib_() < kMemoryReserveMib + (more_guests * kStartingGuestMib))
    fail(Code::host_full,
         "this host is short of memory: try again when some sandboxes have been suspended or removed");
}

Quotas::Claim Quotas::claim(const std::string& project, const Footprint& wanted) {
  Claim made(*this, project);
  made.resize(wanted);
  return made;
}

Quotas::Claim Quotas::claim_existing(const std::string& project, const Footprint& actual) {
  Claim made(*this, project);
  made.set(actual);
  return made;
}

Quotas::Claim Quotas::reattach(const std::string& project, const Footprint& counted) {
  Claim made(*this, project);
  made.held_ = counted;
  return made;
}

Footprint Quotas::usage(const std::string& project) const {
  const auto found = usage_.find(project);
  return found != usage_.end() ? found->second : Footprint();
}

}  // namespace airlock::service
