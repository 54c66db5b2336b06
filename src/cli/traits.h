// From the options that several subcommands share to the fields of a request.
#pragma once

#include "base/json.h"
#include "cli/actions.h"

namespace airlock::cli {

// Only what was given: name, labels, lifetime, allow and secrets.
json::object traits_body(const TraitOptions& options);
json::object parse_labels(const Strings& labels);
// A duration in milliseconds, or 0 for "never".
int64_t parse_lifetime(const std::string& text);
// Adds a `label` parameter for each.
std::string with_labels(std::string target, const Strings& labels);

}  // namespace airlock::cli
