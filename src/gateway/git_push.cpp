#include "gateway/git_push.h"

namespace airlock::gateway {
namespace {

// Commits come first in a pack.
constexpr size_t kPackStartBytes = 256 * kKiB;
constexpr size_t kMaxBytesForCommands = 1200 * kKiB;

}  // namespace

void GitPush::digest_body() {
  std::string_view fresh = std::string_view(body_.start()).substr(digested_bytes_);
  digested_bytes_ = body_.start().size();
  while (pack_start_.size() < kPackStartBytes && (!fresh.empty() || (decoder_ && decoder_->has_more()))) {
    const std::string text = decoder_ ? decoder_->take(fresh) : std::string(std::exchange(fresh, {}));
    std::string_view rest = text;
    commands_.feed(rest);
    pack_start_ += rest;
  }
}

Task<> GitPush::read_until_done() {
  // A server that ignores the encoding must find no commands in the body as it is, and in gzip it cannot.
  if (!is_one_of(coding_, {"", "gzip", "x-gzip"}))
    fail(Code::invalid_request, "it is compressed in another way than gzip");
  if (!coding_.empty()) decoder_.emplace(coding_);
  for (digest_body(); !commands_.is_done(); digest_body()) {
    if (body_.is_whole()) fail(Code::invalid_request, "it ends before its list of refs does");
    if (digested_bytes_ > kMaxBytesForCommands)
      fail(Code::invalid_request, "its list of refs is longer than 1 MiB");
    co_await body_.read_more();
  }
  // Before a large push, git sends an empty list. Nothing may follow that.
  while (commands_.refs().empty() && !body_.is_whole() && body_.start().size() <= kKiB)
    co_await body_.read_more();
  digest_body();
  if (commands_.refs().empty() && (!pack_start_.empty() || !body_.is_whole()))
    fail(Code::invalid_request, "it has data, but names no ref");
  // With one, GitLab opens a merge request and merges it.
  if (commands_.has_capability("push-options"))
    fail(Code::invalid_request, "it has push options, with which a server may change other refs");
}

Task<> GitPush::read_commands(policy::GitRequest& git) {
  const auto error = co_await attempt(read_until_done());
  if (error && error->code() != Code::invalid_request && error->code() != Code::bad_peer) throw Error(*error);
  git.refs = commands_.refs();
  if (error) git.doubt = error->what();
}

Task<std::vector<policy::PushedCommit>> GitPush::read_commits() {
  co_await body_.read_start(kPackStartBytes);
  digest_body();
  co_return policy::read_pushed_commits(pack_start_, commands_.refs());
}

}  // namespace airlock::gateway
