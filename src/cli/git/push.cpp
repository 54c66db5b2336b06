#include "cli/git/push.h"

#include <unistd.h>

#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"
#include "cli/git/lfs.h"
#include "cli/git/repository.h"
#include "cli/git/repository_scripts.h"
#include "cli/session/connect.h"
#include "cli/session/reconnect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

struct Receiver {
  const client::Client& client;
  std::string sandbox;
  Path folder;
  bool may_switch_branch = false;
  std::string user;

  std::string run(const std::string& script, const Strings& arguments = {}) const {
    std::string output;
    scripts::run(client, sandbox, scripts::command_for(script, arguments), {.workdir = folder, .user = user},
                 [&](std::string_view bytes) {
                   if (output.size() > kMiB)
                     fail(Code::bad_peer, "the sandbox's description of its repository is too long");
                   output += bytes;
                 });
    return output;
  }
};

// Lines that make `git pack-objects` leave out the commits which both sides have.
std::string exclusions(const Git& git, std::span<const std::string> sandboxes_commits) {
  std::string ids;
  for (const auto& id : sandboxes_commits) {
    if (from_hex(id)) ids += id + "\n";
  }
  std::string lines;
  for (const auto& line :
       words_of(git.run({"cat-file", "--batch-check=%(objectname) %(objecttype)"}, ids), '\n')) {
    if (line.ends_with(" commit")) lines += fmt::format("^{}\n", cut(line, ' ').before);
  }
  return lines;
}

// Returns the pack's path in the sandbox.
Path send_objects(const Git& git, const Receiver& receiver, const std::string& revisions) {
  const Fd pack = temporary_file();
  git.pipe({"pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout"},
           temporary_file(revisions).get(), pack.get());
  Path path = receiver.folder / ".git/airlock" / random_id("incoming-");
  const Strings large = lfs_files(git);
  retrying(receiver.client, [&] {
    ::lseek(pack.get(), 0, SEEK_SET);
    receiver.client.upload(api::kWriteFile(receiver.sandbox).with({path, receiver.user}),
                           [&](const ByteSink& sink) { read_to(pack.get(), sink); });
    if (large.empty()) return;
    receiver.client.upload(
        api::kWriteArchive(receiver.sandbox).with({receiver.folder / ".git/lfs/objects", receiver.user}),
        [&](const ByteSink& sink) { pack_lfs_objects(git, large, sink); });
  });
  return path;
}

// `branch` is empty for a detached HEAD.
bool push_one(const Git& git, Receiver receiver, const std::string& branch, const std::string& tip) {
  const Strings description = words_of(receiver.run(scripts::describe_for_push()), '\n');
  if (description.empty()) fail(Code::bad_peer, "the sandbox did not describe its repository");
  receiver.user = description[0];
  const Path pack =
      send_objects(git, receiver, tip + "\n" + exclusions(git, std::span(description).subspan(1)));
  const auto shallow =
      read_file_if_present(git.run({"rev-parse", "--path-format=absolute", "--git-path", "shallow"}));
  const std::string outcome(
      trim(receiver.run(scripts::receive_push(),
                        {pack, branch, tip, shallow.value_or(""), receiver.may_switch_branch ? "yes" : ""})));
  const std::string copy = "host/" + (branch.empty() ? "detached" : branch);
  const std::string what = (branch.empty() ? "HEAD" : branch) + describe_place(receiver.folder);
  if (outcome == "has-it") return false;
  if (outcome == "moved") {
    print_notice(fmt::format("the sandbox's {} now has your commits", what));
  } else if (outcome == "elsewhere") {
    print_notice(
        fmt::format("your commits are on {} in the sandbox, but another branch is checked out there\nto use "
                    "them there, run git merge {}",
                    what, shell_quote(copy)));
  } else {
    print_notice(fmt::format(
        "the sandbox's {} is unchanged, since it has changes that yours lacks\nyour commits are on {} there: "
        "have the agent run git merge {}",
        what, copy, shell_quote(copy)));
  }
  return true;
}

bool push_checked_out(const Git& git, const Receiver& receiver) {
  bool has_sent = false;
  if (const auto tip = git.ask({"rev-parse", "--quiet", "--verify", "HEAD^{commit}"}))
    has_sent = push_one(git, receiver, git.run({"branch", "--show-current"}), *tip);
  for (const auto& path : arrived_submodules(git, receiver.client, receiver.sandbox, receiver.folder))
    has_sent |= push_checked_out(
        Git(git.folder() / path),
        {receiver.client, receiver.sandbox, receiver.folder / path, receiver.may_switch_branch});
  return has_sent;
}

bool push_commits(const Git& git, const client::Client& client, const std::string& sandbox,
                  const OptionalString& branch) {
  const Receiver receiver{client, sandbox, kRepositoryFolder};
  if (!branch) return push_checked_out(git, receiver);
  const auto line = git.ask({"show-ref", "--verify", "refs/heads/" + *branch});
  if (!line) fail(Code::invalid_request, "this repository has no branch {}", quote(*branch));
  return push_one(git, receiver, *branch, std::string(cut(*line, ' ').before));
}

}  // namespace

void catch_up_with_host(const Git& git, const client::Client& client, const std::string& sandbox) {
  push_checked_out(git, {client, sandbox, kRepositoryFolder, /*may_switch_branch=*/true});
}

void push(const std::string& sandbox, const OptionalString& branch, const std::string& repo) {
  const Git git(repo);
  const auto client = connect();
  const auto details = client.call(api::kGetSandbox(sandbox));
  if (details.workdir != kRepositoryFolder)
    fail(Code::wrong_state,
         "{} has no repository to push to: only a sandbox that was made with --repo has one",
         printable(sandbox));
  if (!push_commits(git, client, details.id, branch))
    print_notice("the sandbox has all your commits already");
}

}  // namespace airlock::cli
