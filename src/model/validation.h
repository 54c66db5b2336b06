// Checks of what users name and pass. Each throws invalid_request.
#pragma once

#include "model/template.h"

namespace airlock {

inline constexpr std::string_view kSandboxIdPrefix = "sb";
inline constexpr std::string_view kSnapshotIdPrefix = "snap";
inline constexpr std::string_view kVolumeIdPrefix = "vol";

// `kind` is what is being named, such as "secret".
void validate_name(std::string_view kind, std::string_view name);
// For what can be found by its id too.
void validate_name(std::string_view kind, std::string_view name, std::string_view id_prefix);
// As with an image, "NAME" and "NAME:latest" are the same. This gives the first.
std::string template_name(std::string_view name);
void validate_template_name(std::string_view name);
void validate_defaults(const ImageDefaults& defaults);
// `field` is in milliseconds, where 0 is never.
void validate_duration(std::string_view field, int64_t ms);
void validate_labels(const StringMap& labels);
void validate_env(const StringMap& env);
void validate_workdir(std::string_view path);
// For what the guest's kernel would cut short at a NUL.
void validate_c_string(std::string_view field, std::string_view text);

}  // namespace airlock
