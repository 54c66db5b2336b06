// Makes git in a guest use the sandbox's secrets with no setup: git gets a placeholder as its password, and
// takes HTTPS in place of SSH, which the gateway could add no secret to. There is no I/O here.
#pragma once

#include "model/sandbox.h"

namespace airlock::service {

// Where a secret with these rules could serve git, such as https://github.com/acme/app.git.
std::vector<std::string> git_urls_of(const policy::Rules& rules);

// The variable that gives git those settings. Empty if no secret has such a URL.
StringMap git_environment(const SandboxRecord& sandbox);

}  // namespace airlock::service
