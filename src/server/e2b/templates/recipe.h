// From the steps of an E2B template to those of a Dockerfile. There is no I/O here.
#pragma once

#include "service/templates/builds/dockerfile.h"

namespace airlock::server::e2b {

struct Step {
  std::string type;
  std::vector<std::string> args;
  std::optional<std::string> filesHash;
  std::optional<bool> force, forceUpload, resolveSymlinks,
      gzip;  // The last three are the SDK's own business.
};
BOOST_DESCRIBE_STRUCT(Step, (), (type, args, filesHash, force, forceUpload, resolveSymlinks, gzip))

// An instruction's line is its step's number. A COPY takes from the context that `context_of` names for its
// step. With no `user`, the base is first given what E2B's templates all have. Throws invalid_request.
service::Dockerfile dockerfile_of(const std::string& base, std::string user, const std::vector<Step>& steps,
                                  const std::function<std::string(const Step&)>& context_of);

}  // namespace airlock::server::e2b
