// The routes that describe templates. Only the builds that a tag points at are known, and none is counted or
// has an author.
#include <algorithm>

#include "server/e2b/templates/template_names.h"

namespace airlock::server::e2b {
namespace {

using Records = std::vector<TemplateRecord>;

json::object build_view(const TemplateRecord& record) {
  const MachineSize size = size_of(record);
  const std::string time = format_time(record.created_at);
  return {{"buildID", build_id_of(record)},
          {"status", "ready"},
          {"createdAt", time},
          {"updatedAt", time},
          {"finishedAt", time},
          {"cpuCount", size.cpus},
          {"maxCpuCount", size.cpus},
          {"memoryMB", size.memory_mib},
          {"maxMemoryMB", size.memory_mib},
          {"diskSizeMB", size.disk_mib},
          {"envdVersion", kEnvdVersion}};
}

// Each build once, with its tags, after its place in a list.
std::vector<std::pair<std::string, json::object>> builds_of(const Records& tags) {
  std::map<std::string, std::pair<std::string, json::object>> by_id;
  for (const auto& record : tags) {
    const std::string id = build_id_of(record);
    auto& view =
        by_id.try_emplace(id, position_of(record.created_at, id), build_view(record)).first->second.second;
    view.emplace("tags", json::array()).first->value().as_array().emplace_back(tag_of(record.name));
  }
  std::vector<std::pair<std::string, json::object>> builds;
  builds.reserve(by_id.size());
  for (auto& entry : by_id) builds.push_back(std::move(entry.second));
  return builds;
}

// It has the fields of both versions of the API.
json::object template_view(const Records& tags) {
  const std::string name = untagged(tags.front().name);
  const auto [oldest, newest] = std::ranges::minmax_element(tags, {}, &TemplateRecord::created_at);
  const auto by_default = std::ranges::find(tags, name, &TemplateRecord::name);
  json::object view = build_view(by_default != tags.end() ? *by_default : *newest);
  if (by_default != tags.end()) view["defaultBuild"] = build_view(*by_default);
  view["createdAt"] = format_time(oldest->created_at);
  view["updatedAt"] = format_time(newest->created_at);
  const json::array names(1, json::string(name));
  view.insert({{"templateID", name},
               {"names", names},
               {"aliases", names},
               {"public", false},
               {"isDefault", name == kBaseTemplate},
               {"buildStatus", "ready"},
               {"buildCount", builds_of(tags).size()},
               {"createdBy", nullptr},
               {"lastSpawnedAt", nullptr},
               {"spawnCount", 0}});
  return view;
}

// A filter that is absent lets all through.
bool is_wanted(const Exchange& exchange, const std::string& filter, const json::array& values) {
  const std::string wanted = exchange.parameter(filter).value_or("");
  return wanted.empty() || std::ranges::any_of(split(wanted, ','), [&](std::string_view each) {
           return std::ranges::count(values, json::value(each)) > 0;
         });
}

}  // namespace

Task<> list_templates(Adapter& adapter, Exchange& exchange) {
  std::map<std::string, Records> by_name;
  for (auto& record : co_await all_templates(adapter, exchange.caller.project))
    by_name[untagged(record.name)].push_back(std::move(record));
  std::vector<std::pair<std::string, json::object>> items;
  json::array all;
  for (const auto& [name, tags] : by_name) {
    items.emplace_back(percent_encode(name), template_view(tags));
    all.push_back(items.back().second);
  }
  // The older route has no pages.
  co_await (exchange.request().target.starts_with("/v2/")
                ? reply_with_page(exchange, std::move(items), PageOrder::ascending)
                : exchange.reply(200, all));
}

Task<> get_template(Adapter& adapter, Exchange& exchange) {
  const Records tags = co_await all_tags_of(adapter, exchange);
  json::object view = template_view(tags);
  json::array& builds = view["builds"].emplace_array();
  for (auto& build : builds_of(tags)) builds.push_back(std::move(build.second));
  co_await exchange.reply(200, view);
}

Task<> list_builds(Adapter& adapter, Exchange& exchange) {
  auto builds = builds_of(co_await all_tags_of(adapter, exchange));
  std::erase_if(builds, [&](const auto& build) {
    return !is_wanted(exchange, "statuses", json::array(1, "ready")) ||
           !is_wanted(exchange, "tags", build.second.at("tags").as_array());
  });
  co_await reply_with_page(exchange, std::move(builds), PageOrder::descending);
}

}  // namespace airlock::server::e2b
