// A client of Firecracker's API. A guest may have taken Firecracker over, so replies are bounded in size and
// time, and the socket, which lies in a folder that it can write to, is never reached through a link.
#pragma once

#include "base/async/task.h"
#include "base/json.h"
#include "base/os/fd.h"

namespace airlock::vm::firecracker {

class Api {
 public:
  explicit Api(Path socket) : socket_(std::move(socket)) {}

  // For a Firecracker that has only just been started.
  Task<> wait_until_listening() const;
  Task<> put(std::string path, json::object body) const {
    return call("PUT", std::move(path), std::move(body));
  }
  Task<> patch(std::string path, json::object body) const {
    return call("PATCH", std::move(path), std::move(body));
  }

 private:
  Task<> call(std::string method, std::string path, json::object body) const;

  Path socket_;
};

}  // namespace airlock::vm::firecracker
