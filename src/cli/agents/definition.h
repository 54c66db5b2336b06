// What Airlock knows of a coding agent, which is all in a small file. docs/agents.md describes its fields.
#pragma once

#include "base/os/fd.h"
#include "cli/commands/actions.h"
#include "policy/spec.h"

namespace airlock::cli::agents {

struct ModelKey {
  std::string env;  // Also the name of the secret.
  policy::Rules for_;
};
BOOST_DESCRIBE_STRUCT(ModelKey, (), (env, for_))

// How to take over a login that the agent has saved in a file.
struct Login {
  std::string env;  // Also the name of the secret.
  policy::Rules for_;
  StringMap oauth;  // The fields of the secret that are the same for every user.
  // These are JSON pointers into the agent's file.
  std::string refresh_token;
  StringMap variables;
};
BOOST_DESCRIBE_STRUCT(Login, (), (env, for_, oauth, refresh_token, variables))

struct Definition {
  // The user's own file of that name, or else the one that comes with Airlock. Throws invalid_request, with
  // the line of a mistake.
  static Definition load(const std::string& name);

  int version = 1;
  OptionalString npm;
  OptionalString install;
  std::vector<ModelKey> keys;  // Any one of them is enough.
  std::optional<Login> login;
  std::vector<policy::Entry> allow;
  Strings bring;
  StringMap env;
  std::string setup;
  std::string run;
  std::string name;  // That of its file.
};
BOOST_DESCRIBE_STRUCT(Definition, (), (version, npm, install, keys, login, allow, bring, env, setup, run))

}  // namespace airlock::cli::agents
