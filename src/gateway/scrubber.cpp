#include "gateway/scrubber.h"

#include <algorithm>

namespace airlock::gateway {

Scrubber::Scrubber(const std::vector<policy::Mask>& masks, Length length) {
  for (policy::Mask mask : masks) {
    if (length == Length::same) mask.placeholder.resize(mask.secret.size(), '*');
    stages_.push_back({std::move(mask)});
  }
  // One secret may hold another.
  std::ranges::sort(stages_, std::greater(), [](const Stage& stage) { return stage.mask.secret.size(); });
}

std::string Scrubber::feed(std::string_view bytes, bool last) {
  std::string output(bytes);
  for (auto& [mask, held] : stages_) {
    const std::string input = held + std::exchange(output, {});
    std::string_view rest = input;
    for (size_t at = 0; (at = rest.find(mask.secret)) != std::string_view::npos;) {
      output.append(rest.substr(0, at)).append(mask.placeholder);
      rest.remove_prefix(at + mask.secret.size());
    }
    size_t doubtful = last ? 0 : std::min(rest.size(), mask.secret.size() - 1);
    while (!mask.secret.starts_with(rest.substr(rest.size() - doubtful))) --doubtful;
    output += rest.substr(0, rest.size() - doubtful);
    held = rest.substr(rest.size() - doubtful);
  }
  return output;
}

void scrub(http::Headers& headers, const std::vector<policy::Mask>& masks) {
  if (masks.empty()) return;
  Scrubber scrubber(masks);
  for (auto& header : headers) header = {scrubber.feed(header.name, true), scrubber.feed(header.value, true)};
}

}  // namespace airlock::gateway
