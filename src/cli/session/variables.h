// Environment variables as users give them: in options, and in files.
#pragma once

#include "base/json.h"
#include "cli/commands/actions.h"

namespace airlock::cli {

// Reads a .env file: NAME=VALUE lines, with comments, `export` and quotes. Nothing in a value is expanded. A
// bare NAME takes our own value, if it has one. `name` is for messages.
StringMap parse_env_file(const std::string& name, std::string_view text);

// Each entry is NAME=VALUE, or a bare NAME. Entries win over files, and a later file over an earlier one.
StringMap parse_env(const Strings& entries, const Strings& files = {});

}  // namespace airlock::cli
