#include "model/page.h"

namespace airlock {

bool has_labels(const StringMap& labels, const LabelFilter& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& each) {
    const auto label = labels.find(each.first);
    return label != labels.end() && (!each.second || label->second == each.second);
  });
}

}  // namespace airlock
