#include "cli/git/pull.h"

#include <algorithm>

#include <unistd.h>

#include "base/units.h"
#include "cli/git/lfs.h"
#include "cli/git/repository.h"
#include "cli/git/repository_scripts.h"
#include "cli/git/work_history.h"
#include "cli/session/connect.h"
#include "cli/session/reconnect.h"
#include "cli/ui/output.h"
#include "cli/ui/terminal.h"

namespace airlock::cli {
namespace {

constexpr size_t kMostOtherBranches = 64;
constexpr size_t kMostLines = 100'000;

struct OtherBranch {
  std::string commit;
  std::string name;
};

struct Fetched {
  SandboxWork work;
  std::vector<OtherBranch> others;
  Strings left;
  Strings ignored;
  Strings lfs_objects;               // Their paths in the sandbox.
  bool has_switched_branch = false;  // Since the last pull, to one that does not continue it.
};

// Leaves the file at the start of the next line.
std::string read_line(const Fd& file) {
  std::string line;
  for (char byte = 0; line.size() < 8 * kKiB && read_some(file.get(), {&byte, 1}) == 1 && byte != '\n';)
    line += byte;
  return line;
}

std::string as_commit_id(std::string_view text) {
  if ((text.size() != 40 && text.size() != 64) ||
      text.find_first_not_of("0123456789abcdef") != std::string::npos)
    fail(Code::bad_peer, "the sandbox sent {} in place of a commit's id", quote(text));
  return std::string(text);
}

Fetched read_description(const Fd& file, const std::string& sandbox) {
  Fetched fetched{.work = {sandbox, as_commit_id(read_line(file))}};
  size_t count = 0;
  for (std::string line = read_line(file); !line.empty(); line = read_line(file)) {
    if (++count > kMostLines) fail(Code::bad_peer, "the sandbox's description of its work is too long");
    const auto [key, rest] = cut(line, ' ');
    const std::string_view value = rest.value_or("");
    const auto [commit, name] = cut(value, ' ');
    if (key == "edits") fetched.work.edits = as_commit_id(value);
    if (key == "pulled") fetched.work.last_pull = as_commit_id(value);
    if (key == "pushed") fetched.work.pushed.push_back(as_commit_id(value));
    if (key == "other") fetched.others.push_back({as_commit_id(commit), std::string(name.value_or(""))});
    if (key == "switched") fetched.has_switched_branch = true;
    if (key == "other-work") fetched.work.has_other_work = true;
    if (key == "left") fetched.left.emplace_back(value);
    if (key == "lfs") fetched.lfs_objects.emplace_back(value);
    if (key == "ignored") fetched.ignored.emplace_back(value);
  }
  return fetched;
}

// Git checks every object, and that nothing which they refer to is missing, before it keeps any.
void unpack_objects(const Git& git, const Fd& pack) {
  try {
    // Not `git fetch`, which only since 2.46 checks the objects of a bundle.
    git.pipe({"index-pack", "--stdin", "--fix-thin", "--strict"}, pack.get(), -1);
  } catch (const Error& error) {
    const bool shallow = git.run({"rev-parse", "--is-shallow-repository"}) == "true";
    fail(Code::bad_peer, "refusing the sandbox's work: {}{}", error.what(),
         shallow ? "\nIf it builds on commits that this shallow clone lacks, run git fetch --unshallow first"
                 : "");
  }
}

enum class Branches : uint8_t { checked_out, all };

// Empty if all branches were asked for, and the host has all that they hold.
std::optional<Fetched> fetch_work(const Git& git, const client::Client& client, const api::Sandbox& details,
                                  const std::string& workdir, Branches which) {
  const std::string& sandbox = details.id;
  uint64_t room = details.disk_mib * kMiB;
  const std::string known =
      git.run({"rev-list", "--max-count=10000", "--ignore-missing", "--branches", "--tags", "HEAD", "--"});
  const Strings arguments{git.ask({"config", "user.name"}).value_or("Airlock"),
                          git.ask({"config", "user.email"}).value_or("airlock@localhost"),
                          scripts::kUncommittedSubject + sandbox,
                          which == Branches::all ? "all" : "checked-out"};
  const Fd file = temporary_file();
  scripts::run(client, sandbox, scripts::command_for(scripts::pack_work(), arguments),
               {.workdir = workdir, .stdin_ = known + "\n"}, [&](std::string_view bytes) {
                 if (bytes.size() > room)
                   fail(Code::bad_peer, "the sandbox sent more work than its disk can hold");
                 room -= bytes.size();
                 write_all(file.get(), bytes);
               });
  if (which == Branches::all && ::lseek(file.get(), 0, SEEK_END) == 0) return std::nullopt;
  ::lseek(file.get(), 0, SEEK_SET);
  Fetched fetched = read_description(file, sandbox);
  unpack_objects(git, file);
  fetch_lfs_objects(git, client, sandbox, fetched.lfs_objects, room);

  const auto is_commit = [&](const std::string& id) { return git.ask({"cat-file", "-t", id}) == "commit"; };
  if (!is_commit(fetched.work.working_tree))
    fail(Code::bad_peer, "the sandbox did not send its commit {}", fetched.work.working_tree);
  // The last pull may have been into another clone.
  for (OptionalString* id : {&fetched.work.edits, &fetched.work.last_pull}) {
    if (*id && !is_commit(**id)) id->reset();
  }
  if (!fetched.ignored.empty())
    print_notice("not pulled, since git ignores them: " + list_briefly(fetched.ignored));
  return fetched;
}

// The work is on the host by now, so a failure here loses nothing.
void note_pull(const Git& git, const client::Client& client, const Fetched& fetched, const std::string& tip,
               const std::string& workdir) {
  const std::string& commit = fetched.work.working_tree;
  Strings arguments{tip};
  const std::string ids = git.run({"rev-parse", commit + "^{tree}", commit + "^@"});
  for (const auto id : split(ids, '\n')) arguments.emplace_back(id);
  for (const auto& other : fetched.others) arguments.push_back(other.commit);
  try {
    scripts::run(client, fetched.work.sandbox, scripts::command_for(scripts::note_pull(), arguments),
                 {.workdir = workdir});
  } catch (const Error& error) {
    print_notice(std::string("cannot record in the sandbox that its work was pulled: ") + error.what());
  }
}

std::string default_branch(const api::Sandbox& details) {
  return "airlock/" + details.name.value_or(details.id);
}

bool can_name_branch(const Git& git, const std::string& branch) {
  return !branch.starts_with('-') && branch != "HEAD" &&
         git.ask({"check-ref-format", "refs/heads/" + branch});
}

std::string usable_branch_name(const Git& git, const api::Sandbox& details) {
  return can_name_branch(git, default_branch(details)) ? default_branch(details) : "airlock/" + details.id;
}

bool is_checked_out(const Git& git, const std::string& branch) {
  const std::string worktrees = git.run({"worktree", "list", "--porcelain"});
  return std::ranges::count(split(worktrees, '\n'), "branch refs/heads/" + branch) > 0;
}

OptionalString tip_of(const Git& git, const std::string& branch) {
  return git.ask({"rev-parse", "--quiet", "--verify", "refs/heads/" + branch});
}

// It fails if the branch is no longer at `old_tip`.
void move_branch(const Git& git, const std::string& branch, const OptionalString& old_tip,
                 const std::string& tip, const std::string& sandbox) {
  git.run({"update-ref", "--create-reflog", "-m", "airlock pull " + sandbox, "refs/heads/" + branch, tip,
           old_tip.value_or("")});
}

// Under `wanted`, or the first free name after it.
std::string add_branch(const Git& git, const std::string& wanted, const std::string& tip,
                       const std::string& sandbox) {
  std::string branch = wanted;
  for (int number = 2; tip_of(git, branch); ++number) branch = fmt::format("{}-{}", wanted, number);
  move_branch(git, branch, std::nullopt, tip, sandbox);
  return branch;
}

bool is_on_no_branch(const Git& git, const std::string& commit) {
  return !git.run({"rev-list", "-1", "--ignore-missing", commit, "--not", "--branches", "--tags", "HEAD",
                   "--"})
              .empty();
}

// A submodule's commits get new ids where they are parted from the user's edits, and its parent names the old
// ones.
void keep_original_commits(const Git& git, const SandboxWork& work, const std::string& branch,
                           const Path& folder) {
  const auto head = git.ask({"rev-parse", "--quiet", "--verify", work.working_tree + "^"});
  if (head && is_on_no_branch(git, *head))
    print_notice("the commits that its parent refers to are on the branch " +
                 add_branch(git, branch + "-original", *head, work.sandbox) + describe_place(folder));
}

SavedWork save_work_in(const Git& git, const client::Client& client, const api::Sandbox& details,
                       const Path& folder) {
  for (const auto& path : arrived_submodules(git, client, details.id, folder))
    save_work_in(Git(git.folder() / path), client, details, folder / path);
  const std::string& sandbox = details.id;
  const std::string place = describe_place(folder);
  auto fetched = fetch_work(git, client, details, folder, Branches::all);
  if (!fetched) return {};
  const std::string name = usable_branch_name(git, details);
  const std::string tip = build_history(git, fetched->work, std::nullopt);
  OptionalString own_branch;
  if (is_on_no_branch(git, tip)) {
    own_branch = add_branch(git, name, tip, sandbox);
    print_notice("the sandbox's work is on the branch " + *own_branch + place);
  }
  if (!place.empty()) keep_original_commits(git, fetched->work, name, folder);

  if (fetched->others.size() > kMostOtherBranches) {
    fetched->left.push_back(fmt::format("{} more branches", fetched->others.size() - kMostOtherBranches));
    fetched->others.resize(kMostOtherBranches);
  }
  for (const auto& other : fetched->others) {
    // With no slash, since one branch cannot be the folder of another.
    std::string branch = other.name;
    replace_all(branch, "/", "-");
    branch = fmt::format("{}-{}", name, branch);
    branch = add_branch(git, can_name_branch(git, branch) ? branch : name,
                        separate_edits(git, fetched->work, other.commit), sandbox);
    print_notice(fmt::format("the sandbox's {} is on the branch {}{}", quote(other.name), branch, place));
  }
  note_pull(git, client, *fetched, tip, folder);
  return {own_branch, fetched->left};
}

// `submodule` is its folder in the sandbox. It gets a branch only if it has new work.
void pull_branch(const Git& git, const client::Client& client, const api::Sandbox& details,
                 const std::string& branch, const PullOptions& options,
                 const std::optional<Path>& submodule) {
  const OptionalString old_tip = tip_of(git, branch);
  if (is_checked_out(git, branch))
    fail(Code::wrong_state, "the branch {} is checked out: name another branch, or switch away from it",
         branch);

  const Path folder = submodule.value_or(kRepositoryFolder);
  for (const auto& path :
       options.workdir.empty() ? arrived_submodules(git, client, details.id, folder) : Strings())
    pull_branch(Git(git.folder() / path), client, details, branch, options, folder / path);
  const std::string workdir = submodule.value_or(options.workdir);
  const Fetched fetched = fetch_work(git, client, details, workdir, Branches::checked_out).value();
  // The sandbox forgets its last pull at a rollback. Its other checkouts have nothing to do with that pull.
  const bool continues_branch = options.workdir.empty() && !fetched.has_switched_branch;
  const std::string tip = build_history(git, fetched.work, continues_branch ? old_tip : std::nullopt);
  if (old_tip && !options.force && !git.ask({"merge-base", "--is-ancestor", *old_tip, tip}))
    fail(Code::wrong_state,
         "the branch {}{} has commits that the sandbox lacks: name another, or give --force", branch,
         describe_place(folder));
  if (!submodule || is_on_no_branch(git, tip)) {
    move_branch(git, branch, old_tip, tip, fetched.work.sandbox);
    if (submodule) print_notice("the sandbox's work is on the branch " + branch + describe_place(folder));
  }
  if (submodule) keep_original_commits(git, fetched.work, branch, folder);
  note_pull(git, client, fetched, tip, workdir);
}

SavedWork bring_back_from(const Git& git, const client::Client& client, const api::Sandbox& details,
                          const Path& folder) {
  for (const auto& path : arrived_submodules(git, client, details.id, folder)) {
    if (const auto branch = bring_back_from(Git(git.folder() / path), client, details, folder / path).branch)
      print_notice("the sandbox's work is on the branch " + *branch + describe_place(folder / path));
  }
  Fetched fetched = fetch_work(git, client, details, folder, Branches::checked_out).value();
  const std::string name = usable_branch_name(git, details);
  const std::string tip = build_history(git, fetched.work, std::nullopt);
  const auto can_take_tip = [&](const std::string& branch) {
    const auto old_tip = tip_of(git, branch);
    return !old_tip ||
           (!is_checked_out(git, branch) && git.ask({"merge-base", "--is-ancestor", *old_tip, tip}));
  };
  OptionalString branch;
  if (is_on_no_branch(git, tip)) {
    branch = name;
    for (int number = 2; !can_take_tip(*branch); ++number) branch = fmt::format("{}-{}", name, number);
    move_branch(git, *branch, tip_of(git, *branch), tip, details.id);
  }
  if (folder != kRepositoryFolder) keep_original_commits(git, fetched.work, name, folder);
  note_pull(git, client, fetched, tip, folder);
  if (fetched.work.has_other_work) fetched.left.emplace_back("other branches or stashes");
  return {branch, fetched.left};
}

// It asks if the sandbox cannot show that it has no such work.
bool is_removal_confirmed(const client::Client& client, const std::string& sandbox) {
  if (client.call(api::kGetSandbox(sandbox)).workdir != kRepositoryFolder) return true;
  std::string warning = "has work that was never pulled";
  try {
    const api::Exec check{
        .argv = scripts::command_for("[ -e .git ] || exit 0\n" + scripts::check_all_pulled()),
        .user = "0",
        .timeout_ms = 60'000};
    if (client.call(api::kExec(sandbox), check).exit_code == 0) return true;
  } catch (const Error& error) {
    warning = fmt::format("may have work that was never pulled ({})", printable(error.what()));
  }
  return confirm(fmt::format("{} {}. Remove it anyway?", printable(sandbox), warning), Answer::no);
}

}  // namespace

void pull(const std::string& sandbox, const PullOptions& options) {
  const Git git(options.repo);
  const auto client = connect();
  const auto details = client.call(api::kGetSandbox(sandbox));
  const std::string branch = options.branch.value_or(default_branch(details));
  if (!can_name_branch(git, branch)) fail(Code::invalid_request, "{} cannot name a branch", quote(branch));
  pull_branch(git, client, details, branch, options, std::nullopt);
  print_line(branch);
}

SavedWork save_all_work(const Git& git, const client::Client& client, const std::string& sandbox) {
  const auto details = retrying(client, [&] { return client.call(api::kGetSandbox(sandbox)); });
  return save_work_in(git, client, details, kRepositoryFolder);
}

SavedWork bring_back_new_work(const Git& git, const client::Client& client, const api::Sandbox& details) {
  return bring_back_from(git, client, details, kRepositoryFolder);
}

Strings all_pulled_check() { return scripts::command_for(scripts::check_all_pulled()); }

int remove_sandboxes(Strings sandboxes, const Strings& labels, bool force) {
  if (sandboxes.empty() && labels.empty())
    fail(Code::invalid_request, "name the sandboxes to remove, or choose them with --label");
  if (!labels.empty()) {
    connect().for_each(api::kListSandboxes().with({.label = labels}),
                       [&](const json::value& item) { sandboxes.push_back(text_of(item, "id")); });
  }
  if (force || !can_ask()) return call_for_each(api::kRemoveSandbox, sandboxes);
  const auto client = connect();
  return for_each_reporting(sandboxes, [&](const std::string& sandbox) {
    if (!is_removal_confirmed(client, sandbox))
      fail(Code::wrong_state, "{0} is kept: airlock pull {0} brings its work back", printable(sandbox));
    client.call(api::kRemoveSandbox(sandbox));
  });
}

}  // namespace airlock::cli
