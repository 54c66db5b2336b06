#include "sandbox/templates.h"

#include "base/files.h"
#include "sandbox/validation.h"

namespace airlock::sandbox {
namespace {

void refuse_base(const std::string& name) {
  if (name == store::kBaseTemplate)
    fail(Code::forbidden, "the template 'base' is made by airlock setup, and cannot be replaced or removed");
}

}  // namespace

vm::Size size_of(const store::TemplateRecord& record) {
  return {record.cpus.value_or(kDefaultSize.cpus), record.memory_mib.value_or(kDefaultSize.memory_mib),
          record.disk_mib.value_or(kDefaultSize.disk_mib)};
}

Templates::Hold Templates::hold(store::TemplateRecord record) {
  std::erase_if(holds_, [](const auto& held) { return held.expired(); });
  Hold held = std::make_shared<const store::TemplateRecord>(std::move(record));
  holds_.push_back(held);
  return held;
}

Task<> Templates::recover() {
  for (const auto& record : co_await offload([&] { return host_.catalog.all_templates(); })) {
    if (record.name != store::kBaseTemplate)
      claims_.emplace(std::pair(record.project, record.name),
                      host_.quotas.claim_existing(record.project, footprint_of(record)));
  }
}

Task<Templates::Hold> Templates::get(std::string project, std::string name) {
  co_return co_await offload([&] {
    const std::scoped_lock lock(mutex_);
    return hold(find_template(host_, project, template_name(name)));
  });
}

Task<Templates::Hold> Templates::find(std::string project, std::string name) {
  co_return co_await offload([&] {
    const std::scoped_lock lock(mutex_);
    const auto record = host_.catalog.find_template(project, template_name(name));
    return record ? hold(*record) : nullptr;
  });
}

Task<Templates::Hold> Templates::find_if(std::string project, Predicate matches) {
  co_return co_await offload([&]() -> Hold {
    const std::scoped_lock lock(mutex_);
    for (const auto& record : host_.catalog.all_templates()) {
      if (record.project == project && matches(record) && fs::exists(host_.layout.image(record.image)))
        return hold(record);
    }
    return nullptr;
  });
}

Task<store::Page<store::TemplateRecord>> Templates::list(std::string project, store::PageRequest page) {
  co_return co_await offload([&] { return host_.catalog.list_templates(project, page); });
}

Task<Templates::Hold> Templates::draft(store::TemplateRecord record, std::optional<Path> new_image) {
  co_return co_await offload([&] {
    record.image_bytes = fs::file_size(new_image.value_or(host_.layout.image(record.image)));
    std::unique_lock lock(mutex_);
    Hold held = hold(std::move(record));
    lock.unlock();
    if (new_image) store::publish_image(host_.layout, *new_image, held->image);
    return held;
  });
}

Task<> Templates::check_name(std::string project, std::string name) {
  validate_template_name(name);
  refuse_base(name);
  if (co_await offload([&] { return host_.catalog.find_snapshot(project, name).has_value(); }))
    fail(Code::name_taken, "there is already a snapshot named {}", quote(name));
}

Task<> Templates::save(const store::TemplateRecord& record) {
  const auto lock = co_await naming_.lock();
  const auto old = co_await offload([&] { return host_.catalog.find_template(record.project, record.name); });
  const std::pair key(record.project, record.name);
  Quotas::Claim& claim = claims_.try_emplace(key, host_.quotas, record.project).first->second;
  ScopeExit undo([&] { old ? claim.set(footprint_of(*old)) : void(claims_.erase(key)); });
  claim.resize(footprint_of(record));
  co_await offload([&] { host_.catalog.save(record); });
  undo.dismiss();
  host_.events.add(record.project, "template.saved", record.name, record.name);
}

Task<> Templates::erase(const std::string& project, const std::string& name) {
  const auto lock = co_await naming_.lock();
  if (!co_await offload([&] { return host_.catalog.remove_template(project, name); }))
    fail(Code::template_not_found, "there is no template {}: airlock template ls shows those that exist",
         quote(name));
  claims_.erase({project, name});
  host_.events.add(project, "template.removed", name, name);
}

Task<> Templates::publish(Actor actor, Hold draft) {
  if (draft->start) {
    const LaunchSpec boot = co_await boot_of(host_, draft->image, size_of(*draft));
    const auto room = host_.quotas.claim(draft->project, footprint_of_running(boot.size));
    co_await boot_snapshots_.get(boot, *draft);
  }
  co_await check_name(draft->project, draft->name);
  co_await shield(save(*draft));
  const json::object detail{
      {"name", draft->name}, {"digest", draft->digest}, {"source", to_json(draft->source)}};
  co_await host_.audit.append(actor.project, {""}, actor.audit_record(AuditKind::template_, "save", detail));
}

Task<> Templates::copy(Actor actor, Hold original, std::string name) {
  store::TemplateRecord record = *original;
  record.project = actor.project;
  record.name = template_name(name);
  co_await publish(std::move(actor), co_await draft(std::move(record)));
}

Task<> Templates::remove(Actor actor, std::string name) {
  name = template_name(name);
  refuse_base(name);
  co_await shield(erase(actor.project, name));
  co_await host_.audit.append(
      actor.project, {""}, actor.audit_record(AuditKind::template_, "remove", json::object{{"name", name}}));
}

void Templates::with_all_in_use(const std::function<void(const InUse&)>& work) {
  const std::scoped_lock lock(mutex_);
  // First, since a draft is saved without the lock, and may be let go right after.
  InUse in_use;
  for (const auto& held : holds_) {
    if (const Hold record = held.lock()) in_use.held.push_back(*record);
  }
  in_use.named = host_.catalog.all_templates();
  work(in_use);
}

}  // namespace airlock::sandbox
