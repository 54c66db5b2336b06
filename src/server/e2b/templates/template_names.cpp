#include "server/e2b/templates/template_names.h"

#include "base/digest.h"

namespace airlock::server::e2b {

std::string untagged(std::string_view name) { return std::string(cut(name, ':').before); }
std::string tagged(std::string_view name, const std::string& tag) {
  return without_default_tag(untagged(name) + ":" + tag);
}
std::string tag_of(std::string_view name) {
  return std::string(cut(name, ':').after.value_or(kDefaultTag.substr(1)));
}
std::string build_id_of(const TemplateRecord& record) {
  return record.build_id.empty() ? as_uuid(sha256(record.digest)) : record.build_id;
}

Task<std::vector<TemplateRecord>> all_templates(Adapter& adapter, std::string project) {
  co_return (co_await adapter.service.templates().list(project, {.limit = INT32_MAX})).items;
}

Task<std::vector<TemplateRecord>> all_tags_of(Adapter& adapter, const Exchange& exchange) {
  const std::string& name = exchange.path_parameters.at("template");
  auto records = co_await all_templates(adapter, exchange.caller.project);
  std::erase_if(records, [&](const auto& record) {
    return untagged(record.name) != name && record.name != without_default_tag(name);
  });
  if (records.empty()) fail(Code::template_not_found, "there is no template {}", quote(name));
  co_return records;
}

Task<service::Hold> find_build(Adapter& adapter, std::string project, std::string id) {
  constexpr size_t kUuidLength = 36;
  const std::string build = tag_of(id);
  if (build.size() != kUuidLength) co_return nullptr;
  const service::Hold tagged_now =
      co_await adapter.service.templates().find_if(project, [&](const auto& record) {
        return untagged(record.name) == untagged(id) && build_id_of(record) == build;
      });
  const service::Hold found = tagged_now ? tagged_now : adapter.builds.find_result(project, build);
  co_return found&& untagged(found->name) == untagged(id) ? found : nullptr;
}

}  // namespace airlock::server::e2b
