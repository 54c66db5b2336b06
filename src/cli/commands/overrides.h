// From the options that several subcommands share to the fields of a request.
#pragma once

#include "api/sandboxes.h"
#include "base/units.h"
#include "cli/commands/actions.h"

namespace airlock::cli {

api::SandboxOverrides overrides_of(const SandboxOptions& options);
api::RoomQuery room_query_of(const SandboxOptions& options);
// The whole policy that the options come to.
policy::Spec policy_of(const SandboxOptions& options);
// The daemon reads the file, so that its version decides what is valid. "-" is standard input.
policy::Spec read_policy_file(const std::string& file);
StringMap parse_labels(const Strings& labels);

// For a request that has the fields `cpus`, `memory_mib` and `disk_mib`.
template <class Request>
void set_size(Request& request, const SizeOptions& options) {
  request.cpus = options.cpus;
  if (options.memory) request.memory_mib = parse_size_mib(*options.memory);
  if (options.disk) request.disk_mib = parse_size_mib(*options.disk);
}

// The enumerator or the rules that an option's text stands for.
template <class T, class Text>
T parse_option(const std::string& option, const Text& text) {
  try {
    return from_json<T>(to_json(text), UnknownFields::refuse, option);
  } catch (const FieldError& error) {
    std::string message = error.what();
    replace_all(message, "field '" + option + "'", option);
    throw Error(error.code(), message);
  }
}

// A duration in milliseconds, or 0 for "never".
int64_t parse_lifetime(const std::string& text);

}  // namespace airlock::cli
