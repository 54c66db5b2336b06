#include "service/egress/mirror_list.h"

#include <climits>
#include <map>

#include "base/os/files.h"
#include "base/text.h"

namespace airlock::service {
namespace {

bool is_on_web(std::string_view uri) { return uri.starts_with("http://") || uri.starts_with("https://"); }

}  // namespace

std::vector<std::string> web_mirrors_of(std::string_view uri) {
  constexpr std::string_view kListScheme = "mirror+file:";
  if (is_on_web(uri)) return {std::string(uri)};
  if (!uri.starts_with(kListScheme)) return {};
  uri.remove_prefix(kListScheme.size());
  // apt prints it as a folder.
  if (uri.ends_with('/')) uri.remove_suffix(1);
  const std::string list = read_file_if_present(percent_decode(uri).value_or(std::string(uri))).value_or("");
  // A line is a URL and then, after tabs, notes such as "priority:1". See apt-transport-mirror(1).
  std::multimap<unsigned, std::string> by_priority;
  for (const auto line : split(without_bom(list), '\n')) {
    unsigned priority = UINT_MAX;
    const auto fields = split(trim(line), '\t');
    for (const auto field : fields) {
      if (const auto [key, value] = cut(field, ':'); key == "priority")
        priority = parse_integer<unsigned>(value.value_or("")).value_or(priority);
    }
    if (is_on_web(fields[0])) by_priority.emplace(priority, trim(fields[0]));
  }
  std::vector<std::string> mirrors;
  mirrors.reserve(by_priority.size());
  for (auto& entry : by_priority) mirrors.push_back(std::move(entry.second));
  return mirrors;
}

}  // namespace airlock::service
