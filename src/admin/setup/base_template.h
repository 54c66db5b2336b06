// Provides a state folder with the guest kernel and the template `base`.
#pragma once

#include <functional>
#include <optional>

#include "admin/setup/debian_source.h"
#include "store/layout.h"

namespace airlock::admin {

struct BaseOptions {
  Mirrors mirrors;
  std::optional<Path> from;  // Another state folder to take both from, instead of downloading.
  bool rebuild = false;
};

// Does only what is missing. It is safe beside a running daemon, and beside another call of itself. Blocks.
// A line of `progress` that starts with a space is a part of the step before it.
void provide_base_template(const store::Layout& layout, const BaseOptions& options,
                           const std::function<void(std::string_view)>& progress);

// What is missing from a state folder, or empty if it is complete.
std::optional<std::string> find_missing_base(const store::Layout& layout);

}  // namespace airlock::admin
