// From the options that several subcommands share to the fields of a request.
#pragma once

#include "base/json.h"
#include "cli/commands/actions.h"

namespace airlock::cli {

// Only what was given: the name, labels, lifetime and policy.
json::object traits_body(const TraitOptions& options);
json::object size_body(const SizeOptions& options);
// The whole policy that the options come to.
json::object policy_body(const TraitOptions& options);
// The daemon reads it, so that there is one parser. "-" is standard input.
json::object read_policy_file(const std::string& file);
json::object parse_labels(const Strings& labels);
// A duration in milliseconds, or 0 for "never".
int64_t parse_lifetime(const std::string& text);
// Adds a `label` parameter for each.
std::string with_labels(std::string target, const Strings& labels);

}  // namespace airlock::cli
