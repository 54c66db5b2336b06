#include "service/tenancy/quotas.h"

#include "base/units.h"

namespace airlock::service {
namespace {

// Memory is taken only as it is written, so a guest is let in if there is about what it needs to start.
constexpr uint64_t kStartingGuestMib = 64;
constexpr uint64_t kMemoryReserveMib = 256;

struct Resource {
  uint64_t Footprint::* used;
  std::optional<uint64_t> Quota::* limit;
  const char* noun;
  bool is_size;
  const char* remedy;

  std::string amount(uint64_t value) const { return is_size ? format_mib(value) : std::to_string(value); }
};

constexpr std::array<Resource, 4> kResources{{
    {&Footprint::sandboxes, &Quota::sandboxes, "sandboxes", false, "remove a sandbox"},
    {&Footprint::cpus, &Quota::cpus, "CPUs", false, "suspend or remove a sandbox"},
    {&Footprint::memory_mib, &Quota::memory_mib, "memory", true, "suspend or remove a sandbox"},
    {&Footprint::disk_mib, &Quota::disk_mib, "disk", true, "remove a sandbox, a snapshot or a template"},
}};

uint64_t whole_mib(uint64_t bytes) { return (bytes + kMiB - 1) / kMiB; }

}  // namespace

Footprint footprint_of_running(MachineSize size, uint64_t count) {
  return {count, count, count * size.cpus, count * size.memory_mib,
          count * (size.disk_mib + size.memory_mib)};
}

Footprint footprint_of(const SandboxRecord& sandbox) {
  const Footprint running = footprint_of_running({sandbox.cpus, sandbox.memory_mib, sandbox.disk_mib});
  if (sandbox.has_guest() || sandbox.state == SandboxState::creating) return running;
  return {.sandboxes = 1, .disk_mib = running.disk_mib};
}

Footprint footprint_of(const SnapshotRecord& snapshot) {
  return {.disk_mib =
              footprint_of_running(size_of(snapshot.maker)).disk_mib + whole_mib(snapshot.imported_bytes)};
}

Footprint footprint_of(const TemplateRecord& record) { return {.disk_mib = whole_mib(record.image_bytes)}; }

Footprint larger_of(const Footprint& a, const Footprint& b) {
  Footprint larger{.guests = std::max(a.guests, b.guests)};
  for (const Resource& resource : kResources)
    larger.*resource.used = std::max(a.*resource.used, b.*resource.used);
  return larger;
}

void Quotas::Claim::resize(const Footprint& wanted) {
  const Quota quota = quotas_->projects_.get(project_).quota;
  const Footprint usage = quotas_->usage(project_);
  const auto is_past = [&](const Resource& resource, uint64_t others) {
    const auto limit = quota.*resource.limit;
    return limit && wanted.*resource.used > held_.*resource.used && others + wanted.*resource.used > *limit;
  };
  // First, since no retry would help.
  for (const Resource& resource : kResources) {
    if (!is_past(resource, 0)) continue;
    fail(Code::insufficient_resources,
         "this needs more than the project {}'s whole quota of {}: it needs {}, and the quota is {}",
         quote(project_), resource.noun, resource.amount(wanted.*resource.used),
         resource.amount(*(quota.*resource.limit)));
  }
  for (const Resource& resource : kResources) {
    if (!is_past(resource, usage.*resource.used - held_.*resource.used)) continue;
    fail(Code::quota_exceeded,
         "the project {} has used {} of its quota of {}, which is {}, and this needs {} more: {}, and try "
         "again",
         quote(project_), resource.amount(usage.*resource.used), resource.noun,
         resource.amount(*(quota.*resource.limit)),
         resource.amount(wanted.*resource.used - held_.*resource.used), resource.remedy);
  }
  if (wanted.guests > held_.guests) quotas_->require_room_on_host(wanted.guests - held_.guests);
  set(wanted);
}

void Quotas::Claim::set(const Footprint& actual) {
  if (quotas_ == nullptr) return;
  Footprint& usage = quotas_->usage_[project_];
  usage.guests += actual.guests - held_.guests;
  for (const Resource& resource : kResources)
    usage.*resource.used += actual.*resource.used - held_.*resource.used;
  held_ = actual;
}

// Its messages say nothing of what other projects have.
void Quotas::require_room_on_host(uint64_t more_guests) const {
  uint64_t guests = more_guests;
  for (const auto& [project, usage] : usage_) guests += usage.guests;
  if (guests > max_guests_) {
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

Footprint Quotas::usage(const std::string& project) const {
  const auto found = usage_.find(project);
  return found != usage_.end() ? found->second : Footprint();
}

}  // namespace airlock::service
