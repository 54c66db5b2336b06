// Git's smart HTTP protocol: which requests belong to it, and which refs a push would change.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "policy/request_path.h"

namespace airlock::policy {

// One ref that a push would change.
struct RefUpdate {
  std::string ref;     // Such as `refs/heads/main`.
  std::string old_id;  // All zeros if the ref is new.
  std::string new_id;  // All zeros if the ref is deleted.

  bool is_creation() const { return old_id.find_first_not_of('0') == std::string::npos; }
  bool is_deletion() const { return new_id.find_first_not_of('0') == std::string::npos; }
  bool operator==(const RefUpdate&) const = default;
};
BOOST_DESCRIBE_STRUCT(RefUpdate, (), (ref, old_id, new_id))

// A request that a server might take for a step of a fetch or a push.
struct GitRequest {
  // Empty for any other request. `content_type` is what the origin will be sent.
  static std::optional<GitRequest> recognise(std::string_view method, const RequestPath& path,
                                             const std::optional<std::string>& query,
                                             std::string_view content_type);

  bool is_push = false;
  // Whether it is just as git writes it. A rule about git grants no other request.
  bool is_exact = false;
  // Whether its body starts with the refs to change. Those have to be filled in before it is forwarded.
  bool has_commands = false;
  Segments repository;
  Segments loose_repository;  // As loosen_repository() gives it.
  std::vector<RefUpdate> refs;
  // Why the push may change other refs than those. Rules about git then grant nothing, and restrict it all.
  std::optional<std::string> doubt;
};

// The Content-Type with which git posts to that path.
std::string git_content_type(const RequestPath& path);
// For a path that is loosened already. Servers find a repository with or without ".git".
Segments loosen_repository(Segments path);

// Reads the commands at the start of a push, however the body is cut into pieces.
class PushReader {
 public:
  // Takes bytes off `input` until the commands have ended, which leaves the pack there. Throws
  // invalid_request for what it cannot be sure to read as git does.
  void feed(std::string_view& input);
  bool is_done() const { return is_done_; }

  const std::vector<RefUpdate>& refs() const { return refs_; }
  bool has_capability(std::string_view name) const;

  // Whether the client would show the reply of refusal().
  bool expects_report() const;
  // The body of a reply that rejects every ref.
  std::string refusal(std::string_view reason) const;

 private:
  void read_line(std::string_view line);

  std::string packet_;  // The start of one that is not yet whole.
  size_t total_bytes_ = 0;
  std::vector<RefUpdate> refs_;
  std::string capabilities_;
  bool is_done_ = false;
};

}  // namespace airlock::policy
