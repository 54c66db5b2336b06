// The start of a git push, which is read before the push is judged.
#pragma once

#include "gateway/http/decoder.h"
#include "gateway/request_body.h"
#include "policy/protocols/git_pack.h"
#include "policy/request.h"

namespace airlock::gateway {

class GitPush {
 public:
  // `head` is the request as the origin will get it. The body must outlive this.
  GitPush(RequestBody& body, const http::Head& head) : body_(body), coding_(content_coding(head)) {}

  // Fills in the refs, or else the doubt about them.
  Task<> read_commands(policy::GitRequest& git);
  // Reads on into the pack.
  Task<std::vector<policy::PushedCommit>> read_commits();
  const policy::PushReader& commands() const { return commands_; }

 private:
  Task<> read_until_done();
  // Passes on what the body has gained since the last call.
  void digest_body();

  RequestBody& body_;
  std::string coding_;
  std::optional<Decoder> decoder_;
  size_t digested_bytes_ = 0;
  policy::PushReader commands_;
  std::string pack_start_;
};

}  // namespace airlock::gateway
