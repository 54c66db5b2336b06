// Policy files.
#pragma once

#include <map>

#include "policy/spec.h"

namespace airlock::policy {

// TOML or JSON. `name` is for messages. These throw invalid_request, with the line of the mistake.
Spec read_policy(const std::string& name, std::string_view text);
// Its presets are left for the caller to expand.
Spec read_ceiling(const std::string& name, std::string_view text);

// Comments to write beside rules, by the rule's text.
using Remarks = std::map<std::string, std::string>;
// TOML that read_policy() reads back.
std::string write_policy(const Spec& spec, const Remarks& remarks = {});

}  // namespace airlock::policy
