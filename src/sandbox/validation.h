// Checks of what users name and pass. Each throws invalid_request.
#pragma once

#include "base/json.h"

namespace airlock::sandbox {

inline constexpr std::string_view kSandboxIdPrefix = "sb";

// `kind` is what is being named, such as "secret".
void validate_name(std::string_view kind, std::string_view name);
void validate_sandbox_name(std::string_view name);
void validate_labels(const StringMap& labels);
void validate_env(const StringMap& env);
// For what the guest's kernel would cut short at a NUL.
void validate_c_string(std::string_view field, std::string_view text);

}  // namespace airlock::sandbox
