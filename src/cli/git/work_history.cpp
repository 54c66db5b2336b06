#include "cli/git/work_history.h"

#include <algorithm>
#include <map>

#include "base/os/files.h"
#include "base/text.h"
#include "cli/git/repository_scripts.h"

namespace airlock::cli {
namespace {

constexpr const char* kMergeSubject = "Merge the work in sandbox ";

// By path, "MODE ID". The mode of a file that is absent is 000000.
using Entries = std::map<std::string, std::string>;

class HistoryBuilder {
 public:
  HistoryBuilder(const Git& git, const SandboxWork& work) : git_(git.with_limits()), work_(work) {
    if (const Strings parents = work.edits ? parents_of(*work.edits) : Strings(); parents.size() == 1) {
      start_ = parents[0];
      edits_ = changes(start_, *work.edits);
    }
  }

  std::string build(const OptionalString& old_tip) const {
    Strings heads = parents_of(work_.working_tree);
    if (!heads.empty()) heads[0] = separate_edits(heads[0]);
    // Before the first commit, the user's files are all that there is to build on.
    if (heads.empty() && work_.edits && start_.empty()) heads = {*work_.edits};
    Strings parents = earlier_pulls(heads, old_tip);
    std::erase_if(parents,
                  [&](const std::string& pull) { return !heads.empty() && has_moved_away(pull, heads[0]); });
    parents.insert(parents.end(), heads.begin(), heads.end());
    keep_independent(parents);

    std::string tree = tree_of(work_.working_tree);
    const bool is_committed = heads.size() == 1 && tree == tree_of(heads[0]);
    if (!parents.empty()) tree = leave_out_edits(tree, parents);
    if (parents.size() == 1 && tree == tree_of(parents[0])) return parents[0];
    return copy_commit(work_.working_tree, tree, parents,
                       is_committed ? OptionalString(kMergeSubject + work_.sandbox) : std::nullopt);
  }

  // Copies the agent's commits from the first that mixes the user's edits with other changes, and puts a
  // commit of those edits before it. No commit's tree changes.
  std::string separate_edits(const std::string& head) const {
    if (edits_.empty()) return head;
    Strings arguments{"rev-list", "--ignore-missing", head, "--not"};
    arguments.insert(arguments.end(), work_.pushed.begin(), work_.pushed.end());
    // The others are the user's own, which must keep their ids.
    const std::string agents_commits = git_.run(arguments);
    Entries uncommitted = edits_;
    std::string old_parent = start_;
    std::string tip = start_;
    for (const auto& commit :
         words_of(git_.run({"rev-list", "--first-parent", "--reverse", start_ + ".." + head}), '\n')) {
      Strings parents = parents_of(commit);
      if (parents.empty() || parents[0] != old_parent || (uncommitted.empty() && tip == old_parent))
        return head;
      const Entries changed = changes(old_parent, commit);
      Entries taken;
      for (const auto& change : changed) taken.insert(uncommitted.extract(change.first));
      if (!taken.empty() && taken != changed && parents.size() == 1 && contains(agents_commits, commit))
        tip = commit_edits(tip, taken);
      parents[0] = tip;
      tip = tip == old_parent ? commit : copy_commit(commit, tree_of(commit), parents);
      old_parent = commit;
    }
    return old_parent == head ? tip : head;
  }

 private:
  std::string tree_of(const std::string& commit) const { return git_.run({"rev-parse", commit + "^{tree}"}); }
  Strings parents_of(const std::string& commit) const {
    return words_of(git_.run({"rev-parse", commit + "^@"}), '\n');
  }

  // What `to` has at each path where it differs from `from`.
  Entries changes(const std::string& from, const std::string& to) const {
    // Each is ":OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS", and then its path.
    const Strings fields = words_of(
        git_.run({"diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to}), '\0');
    Entries entries;
    for (size_t i = 0; i + 1 < fields.size(); i += 2) {
      const Strings columns = words_of(fields[i], ' ');
      entries[fields[i + 1]] = columns.at(1) + " " + columns.at(3);
    }
    return entries;
  }

  std::string tree_with(const std::string& base, const Entries& entries) const {
    const auto scratch = OwnedFolder::temporary(fs::temp_directory_path());
    const Git git = git_.with_index(scratch.path() / "index");
    std::string input;
    for (const auto& [path, entry] : entries) input.append(entry).append("\t").append(path).push_back('\0');
    git.run({"read-tree", base});
    git.run({"update-index", "-z", "--index-info"}, input);
    return git.run({"write-tree"});
  }

  // With its author and times, so that every pull makes the same copy. A signature would no longer hold.
  std::string copy_commit(const std::string& original, const std::string& tree, const Strings& parents,
                          const OptionalString& message = {}) const {
    const std::string text = git_.run({"cat-file", "commit", original}) + "\n";
    const size_t body = std::min(text.find("\n\n"), text.size());
    std::string copy = "tree " + tree + "\n";
    for (const auto& parent : parents) copy += "parent " + parent + "\n";
    for (const auto line : split(std::string_view(text).substr(0, body), '\n')) {
      if (line.starts_with("author ") || line.starts_with("committer ") || line.starts_with("encoding "))
        copy.append(line).append("\n");
    }
    copy += message ? "\n" + *message + "\n" : text.substr(std::min(body + 1, text.size()));
    return git_.run({"hash-object", "-t", "commit", "-w", "--stdin"}, copy);
  }

  std::string commit_edits(const std::string& parent, const Entries& edits) const {
    return copy_commit(*work_.edits, tree_with(parent, edits), {parent});
  }

  // Returns `tree` without the user's edits that no parent has. Those that the agent has changed further get
  // a commit, which takes the place of the first parent.
  std::string leave_out_edits(const std::string& tree, Strings& parents) const {
    if (edits_.empty()) return tree;
    Entries uncommitted = edits_;
    for (const auto& parent : parents) {
      for (const auto& change : changes(start_, parent)) uncommitted.erase(change.first);
    }
    const Entries now = changes(start_, tree);
    const Entries originals = changes(*work_.edits, start_);
    Entries restored;
    Entries built_on;
    for (const auto& [path, entry] : uncommitted) {
      if (!now.contains(path)) continue;
      if (now.at(path) == entry) restored[path] = originals.at(path);
      if (now.at(path) != entry) built_on[path] = entry;
    }
    std::string result = restored.empty() ? tree : tree_with(tree, restored);
    // Putting back a file that the user had deleted would displace a folder of that name that the agent made.
    if (changes(tree, result) != restored) {
      for (const auto& entry : restored) built_on[entry.first] = edits_.at(entry.first);
      result = tree;
    }
    if (!built_on.empty()) parents[0] = commit_edits(parents[0], built_on);
    return result;
  }

  // Whether `tip` has a commit that no pull made, and that none of `others` has.
  bool has_own_commit(const std::string& tip, const Strings& others) const {
    Strings arguments{"rev-list", "-1", "--ignore-missing", "--invert-grep", "--basic-regexp"};
    for (const char* subject : {scripts::kUncommittedSubject, scripts::kEditsSubject, kMergeSubject})
      arguments.push_back(std::string("--grep=^") + subject);
    arguments.insert(arguments.end(), {tip, "--not"});
    arguments.insert(arguments.end(), others.begin(), others.end());
    arguments.emplace_back("--");
    return !git_.run(arguments).empty();
  }

  // A pull that brought a commit which the sandbox has since dropped is built on only if the user has merged
  // it. Otherwise the new tip would quietly undo that commit.
  Strings earlier_pulls(Strings heads, const OptionalString& old_tip) const {
    Strings pulls;
    Strings with_users_head = heads;
    with_users_head.emplace_back("HEAD");
    if (work_.last_pull && !has_own_commit(*work_.last_pull, with_users_head)) {
      pulls.push_back(*work_.last_pull);
      heads.push_back(*work_.last_pull);
    }
    if (!old_tip) return pulls;
    const std::string subject = git_.run({"log", "-1", "--no-show-signature", "--format=%s", *old_tip, "--"});
    const bool is_ours =
        subject == scripts::kUncommittedSubject + work_.sandbox || subject == kMergeSubject + work_.sandbox;
    if (is_ours && !has_own_commit(*old_tip, heads)) pulls.push_back(*old_tip);
    return pulls;
  }

  // Whether the working tree has undone some of a pull, which may now be on another branch or in a stash. To
  // build on that pull would be to delete its work at the next merge.
  bool has_moved_away(const std::string& pull, const std::string& head) const {
    const auto base = work_.has_other_work ? git_.ask({"merge-base", pull, head}) : std::nullopt;
    if (!base) return false;
    const Entries now = changes(*base, work_.working_tree);
    return std::ranges::any_of(changes(*base, pull),
                               [&](const auto& change) { return !now.contains(change.first); });
  }

  void keep_independent(Strings& commits) const {
    if (commits.size() < 2) return;
    Strings arguments{"merge-base", "--independent"};
    arguments.insert(arguments.end(), commits.begin(), commits.end());
    Strings independent = words_of(git_.run(arguments), '\n');
    std::erase_if(commits, [&](const std::string& commit) { return std::erase(independent, commit) == 0; });
  }

  Git git_;
  const SandboxWork& work_;
  std::string start_;  // The commit that the user's edits were made to.
  Entries edits_;
};

}  // namespace

std::string build_history(const Git& git, const SandboxWork& work, const OptionalString& old_tip) {
  return HistoryBuilder(git, work).build(old_tip);
}

std::string separate_edits(const Git& git, const SandboxWork& work, const std::string& tip) {
  return HistoryBuilder(git, work).separate_edits(tip);
}

}  // namespace airlock::cli
