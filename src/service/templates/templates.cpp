#include "service/templates/templates.h"

#include <algorithm>

#include "base/os/files.h"
#include "model/validation.h"

namespace airlock::service {
namespace {

void refuse_base(const std::string& name) {
  if (name == kBaseTemplate)
    fail(Code::forbidden, "the template 'base' is made by airlock setup, and cannot be replaced or removed");
}

}  // namespace

void share_layers(store::ArtifactStore& artifacts, TemplateRecord& record) {
  if (!artifacts.is_shared()) return;
  record.image_artifact = artifacts.share_layer(record.project, record.image);
  record.upper_artifacts.clear();
  for (const auto& layer : record.upper_layers)
    record.upper_artifacts.push_back(artifacts.share_layer(record.project, layer));
}

TemplateRecord find_template(store::Catalog& catalog, const std::string& project, const std::string& name) {
  auto found = catalog.find_template(project, name);
  if (found) return std::move(*found);
  if (name == kBaseTemplate)
    fail(Code::template_not_found, "there is no template 'base' yet: run airlock setup");
  fail(Code::template_not_found,
       "there is no template or snapshot {}: airlock template ls shows the templates", quote(name));
}

Templates::Hold Templates::hold(TemplateRecord record) {
  std::erase_if(holds_, [](const auto& held) { return held.expired(); });
  Hold held = std::make_shared<const TemplateRecord>(std::move(record));
  holds_.push_back(held);
  return held;
}

Task<> Templates::recover() {
  if (catalog_.is_shared()) co_return;
  for (const auto& record : co_await offload([&] { return catalog_.all_templates(); })) {
    claims_.emplace(std::pair(record.project, record.name),
                    quotas_.claim_existing(record.project, footprint_of(record)));
  }
}

Task<Templates::Hold> Templates::get(std::string project, std::string name) {
  co_return co_await offload([&] {
    const std::scoped_lock lock(mutex_);
    return hold(find_template(catalog_, project, template_name(name)));
  });
}

Task<Templates::Hold> Templates::find(std::string project, std::string name) {
  co_return co_await offload([&] {
    const std::scoped_lock lock(mutex_);
    const auto record = catalog_.find_template(project, template_name(name));
    return record ? hold(*record) : nullptr;
  });
}

Task<Templates::Hold> Templates::find_if(std::string project, Predicate matches) {
  return find_best(std::move(project), std::move(matches));
}

Task<Templates::Hold> Templates::find_best(std::string project,
                                           std::function<size_t(const TemplateRecord&)> score) {
  const auto has_files = [&](const TemplateRecord& record) {
    return !record.image_artifact.empty() || std::ranges::all_of(layers_of(record), [&](const auto& layer) {
      return fs::exists(node_.layout().layer(layer));
    });
  };
  co_return co_await offload([&]() -> Hold {
    const std::scoped_lock lock(mutex_);
    std::optional<TemplateRecord> best;
    size_t best_score = 0;
    for (auto& record : catalog_.all_templates()) {
      const size_t points = record.project == project ? score(record) : 0;
      if (points <= best_score || !has_files(record)) continue;
      best_score = points;
      best = std::move(record);
    }
    return best ? hold(std::move(*best)) : nullptr;
  });
}

Task<Page<TemplateRecord>> Templates::list(std::string project, PageRequest page) {
  co_return co_await offload([&] { return catalog_.list_templates(project, page); });
}

Task<Templates::Hold> Templates::draft(TemplateRecord record, std::vector<Path> new_layers) {
  co_return co_await offload_bulk([&] {
    const LayerDigests layers = layers_of(record);
    const size_t kept = layers.size() - new_layers.size();
    const auto base = catalog_.find_template(kDefaultProject, kBaseTemplate);
    record.image_bytes = record.base_bytes = 0;
    for (size_t i = 0; i < layers.size(); ++i) {
      record.image_bytes +=
          fs::file_size(i < kept ? node_.artifacts().get_layer(layers[i]) : new_layers[i - kept]);
      if (i == 0 && base && base->image == layers[0]) record.base_bytes = record.image_bytes;
    }
    std::unique_lock lock(mutex_);
    Hold held = hold(std::move(record));
    lock.unlock();
    for (size_t i = kept; i < layers.size(); ++i)
      node_.artifacts().put_layer(layers[i], new_layers[i - kept]);
    return held;
  });
}

Task<std::string> Templates::cache_scope(std::string project) {
  for (const auto& record : co_await offload_query([&] { return catalog_.all_projects(); })) {
    if (record.name == project) co_return fmt::format("{} {}", project, record.created_at);
  }
  fail(Code::project_not_found, "the project {} has been removed", quote(project));
}

Task<> Templates::check_name(std::string project, std::string name) {
  validate_template_name(name);
  refuse_base(name);
  if (co_await offload([&] { return catalog_.find_snapshot(project, name).has_value(); }))
    fail(Code::name_taken, "there is already a snapshot named {}", quote(name));
}

Task<> Templates::save(const Actor& actor, TemplateRecord record) {
  co_await offload_bulk([&] { share_layers(node_.artifacts(), record); });
  const auto lock = co_await naming_.lock();
  const auto old = co_await offload([&] { return catalog_.find_template(record.project, record.name); });
  const std::pair key(record.project, record.name);
  Quotas::Claim& claim = claims_.try_emplace(key, quotas_, record.project).first->second;
  // Any host of a cluster may remove the template, so only the catalog counts it there.
  ScopeExit undo(
      [&] { old && !catalog_.is_shared() ? claim.set(footprint_of(*old)) : void(claims_.erase(key)); });
  claim.resize(footprint_of(record));
  co_await events_.commit(
      {record.project, "template.saved", record.name, record.name, {}, Cause::request_of(actor)},
      [&](const EventRecord& event) { catalog_.save(record, event); });
  if (!catalog_.is_shared()) undo.dismiss();
}

Task<> Templates::erase(const Actor& actor, const std::string& name) {
  const auto lock = co_await naming_.lock();
  co_await events_.commit(
      {actor.project, "template.removed", name, name, {}, Cause::request_of(actor)},
      [&](const EventRecord& event) { catalog_.remove_template(actor.project, name, event); });
  claims_.erase({actor.project, name});
}

Task<> Templates::publish(Actor actor, Hold draft) {
  if (draft->start) {
    const node::LaunchSpec boot = co_await node_.boot_of(layers_of(*draft), size_of(*draft));
    const auto room = quotas_.claim(draft->project, footprint_of_running(boot.size));
    co_await boot_snapshots_.get(boot, *draft);
  }
  co_await check_name(draft->project, draft->name);
  co_await shield(save(actor, *draft));
  const json::object detail{
      {"name", draft->name}, {"digest", draft->digest}, {"source", to_json(draft->source)}};
  co_await audit_.append(actor.project, {""}, actor.audit_record(AuditKind::template_, "save", detail));
}

Task<> Templates::copy(Actor actor, Hold original, std::string name) {
  TemplateRecord record = *original;
  record.project = actor.project;
  record.name = template_name(name);
  co_await publish(std::move(actor), co_await draft(std::move(record)));
}

Task<> Templates::remove(Actor actor, std::string name) {
  name = template_name(name);
  refuse_base(name);
  co_await shield(erase(actor, name));
  co_await audit_.append(actor.project, {""},
                         actor.audit_record(AuditKind::template_, "remove", json::object{{"name", name}}));
}

void Templates::with_all_in_use(const std::function<void(const InUse&)>& work) {
  const std::scoped_lock lock(mutex_);
  // First, since a draft is saved without the lock, and may be let go right after.
  InUse in_use;
  for (const auto& held : holds_) {
    if (const Hold record = held.lock()) in_use.held.push_back(*record);
  }
  in_use.named = catalog_.all_templates();
  work(in_use);
}

}  // namespace airlock::service
