#include "gateway/scrubber.h"

#include <algorithm>
#include <cstring>

namespace airlock::gateway {
namespace {

// Unlike string_view's, this skips ahead by up to the secret's length.
size_t find(std::string_view text, std::string_view secret) {
  const void* found = ::memmem(text.data(), text.size(), secret.data(), secret.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

}  // namespace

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
    output.insert(0, held);
    std::string_view rest = output;
    std::string replaced;
    for (size_t at = 0; (at = find(rest, mask.secret)) != std::string_view::npos;) {
      replaced.append(rest.substr(0, at)).append(mask.placeholder);
      rest.remove_prefix(at + mask.secret.size());
    }
    size_t doubtful = last ? 0 : std::min(rest.size(), mask.secret.size() - 1);
    while (!mask.secret.starts_with(rest.substr(rest.size() - doubtful))) --doubtful;
    held = rest.substr(rest.size() - doubtful);
    // Nearly always nothing was found, and then nothing is copied.
    if (rest.size() < output.size()) output = std::move(replaced.append(rest));
    output.resize(output.size() - doubtful);
  }
  return output;
}

void scrub(http::Headers& headers, const std::vector<policy::Mask>& masks) {
  if (masks.empty()) return;
  Scrubber scrubber(masks);
  for (auto& header : headers) header = {scrubber.feed(header.name, true), scrubber.feed(header.value, true)};
}

}  // namespace airlock::gateway
