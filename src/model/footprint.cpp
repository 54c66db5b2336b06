#include "model/footprint.h"

#include "base/units.h"

namespace airlock {
namespace {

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
    {&Footprint::disk_mib, &Quota::disk_mib, "disk", true,
     "remove a sandbox, a snapshot, a template or a volume"},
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

// All projects share the base template, and none pays for it, or for its layer in another template.
Footprint footprint_of(const TemplateRecord& record) {
  return {.disk_mib = record.name == kBaseTemplate ? 0 : whole_mib(record.image_bytes - record.base_bytes)};
}

Footprint larger_of(const Footprint& a, const Footprint& b) {
  Footprint larger{.guests = std::max(a.guests, b.guests)};
  for (const Resource& resource : kResources)
    larger.*resource.used = std::max(a.*resource.used, b.*resource.used);
  return larger;
}

void require_within_quota(const ProjectRecord& project, const Footprint& usage, const Footprint& held,
                          const Footprint& wanted) {
  const auto is_past = [&](const Resource& resource, uint64_t others) {
    const auto limit = project.quota.*resource.limit;
    return limit && wanted.*resource.used > held.*resource.used && others + wanted.*resource.used > *limit;
  };
  // First, since no retry would help.
  for (const Resource& resource : kResources) {
    if (!is_past(resource, 0)) continue;
    fail(Code::insufficient_resources,
         "this needs more than the project {}'s whole quota of {}: it needs {}, and the quota is {}",
         quote(project.name), resource.noun, resource.amount(wanted.*resource.used),
         resource.amount(*(project.quota.*resource.limit)));
  }
  for (const Resource& resource : kResources) {
    if (!is_past(resource, usage.*resource.used - held.*resource.used)) continue;
    fail(Code::quota_exceeded,
         "the project {} has used {} of its quota of {}, which is {}, and this needs {} more: {}, and try "
         "again",
         quote(project.name), resource.amount(usage.*resource.used), resource.noun,
         resource.amount(*(project.quota.*resource.limit)),
         resource.amount(wanted.*resource.used - held.*resource.used), resource.remedy);
  }
}

void recount(Footprint& usage, const Footprint& held, const Footprint& actual) {
  usage.guests += actual.guests - held.guests;
  for (const Resource& resource : kResources)
    usage.*resource.used += actual.*resource.used - held.*resource.used;
}

}  // namespace airlock
