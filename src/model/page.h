// Lists are read a page at a time, and can be filtered by labels.
#pragma once

#include <algorithm>

#include "base/json.h"

namespace airlock {

// About the most that one page of any list holds.
inline constexpr size_t kPageBytes = size_t{4} << 20;

struct PageRequest {
  int64_t after = 0;
  size_t limit = 100;
  size_t enough_bytes = SIZE_MAX;  // A page of large items is shorter.
};

template <class Item>
struct Page {
  std::vector<Item> items;
  std::optional<int64_t> next;
};

// All must match. With no value, any value does.
using LabelFilter = std::vector<std::pair<std::string, std::optional<std::string>>>;

bool has_labels(const StringMap& labels, const LabelFilter& wanted);

}  // namespace airlock
