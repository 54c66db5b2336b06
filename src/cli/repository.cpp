#include "cli/repository.h"

#include <algorithm>

#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "cli/connect.h"
#include "cli/output.h"

namespace airlock::cli {
namespace {

constexpr const char* kStaging = "/tmp/airlock-repo";

constexpr const char* kUnpack = R"sh(
folder=$1 from=$2 format=$3 head=$4 branch=$5 origin=$6 name=$7 email=$8 owner=$9
command -v git >/dev/null || { echo "the template has no git" >&2; exit 1; }
mkdir -p "$folder"
cd "$folder"
[ ! -e .git ] || { echo "$folder already holds a repository" >&2; exit 1; }
git init --quiet --template= --object-format="$format"
[ ! -s "$from/shallow" ] || cp "$from/shallow" .git/shallow
git index-pack --stdin <"$from/pack" >/dev/null
git update-ref --stdin <"$from/refs"
if [ -n "$branch" ]; then git symbolic-ref HEAD "$branch"; else git update-ref --no-deref HEAD "$head"; fi
git read-tree HEAD
if [ -s "$from/patch" ]; then git apply --cached --whitespace=nowarn "$from/patch"; fi
git checkout-index --all --force --index
[ ! -s "$from/merging" ] || cp "$from/merging" .git/MERGE_HEAD
[ -z "$origin" ] || git remote add origin "$origin"
git config push.autoSetupRemote true
[ -z "$name" ] || git config user.name "$name"
[ -z "$email" ] || git config user.email "$email"
git config --system --add safe.directory "$folder"
[ -z "$owner" ] || chown -R -- "$owner" .
rm -r "$from"
)sh";

// Prints the id of a commit that has all the work, then a bundle of what the host lacks of it. Its input is
// the host's commits. It writes nothing to the sandbox's own repository.
constexpr const char* kBundle = R"sh(
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'
top=$(git rev-parse --show-toplevel)
cd "$top"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
path_of() { git rev-parse --path-format=absolute --git-path "$1"; }
git init --quiet --bare --template= --object-format="$(git rev-parse --show-object-format)" "$scratch"
path_of objects >"$scratch/objects/info/alternates"
for file in index shallow; do [ ! -e "$(path_of $file)" ] || cp -p "$(path_of $file)" "$scratch"; done
tip=$(git rev-parse --quiet --verify HEAD || true)
export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY="$scratch/objects"
git -c core.splitIndex=false -c advice.addEmbeddedRepo=false add --all --ignore-errors >&2 || [ $? = 1 ]
tree=$(git write-tree)
merging=$(git rev-parse --quiet --verify MERGE_HEAD || true)
if [ -z "$tip" ] || [ -n "$merging" ] || [ "$tree" != "$(git rev-parse "$tip^{tree}")" ]; then
  tip=$(git -c user.name="$1" -c user.email="$2" commit-tree ${tip:+-p "$tip"} ${merging:+-p "$merging"} -m "$3" "$tree")
fi
echo "$tip"
git cat-file --batch-check='^%(objectname)' | sed -n '/^\^/p' >"$scratch/known"

git -c core.quotePath=false ls-files --stage | sed -n 's/^160000[^\t]*\t//p' | while read -r path; do
  [ -z "$(ls -A -- "$path" 2>/dev/null)" ] || echo "not pulled: $path, which is a repository of its own" >&2
done
git for-each-ref --format='%(refname)' --no-merged="$tip" refs/heads refs/stash | while read -r ref; do
  [ -z "$(git rev-list -1 --stdin "$ref" <"$scratch/known")" ] || echo "not pulled: $ref, which is not checked out" >&2
done

export GIT_DIR="$scratch"
git update-ref refs/heads/work "$tip"
[ -z "$(git rev-list -1 --stdin work <"$scratch/known")" ] || git bundle create --quiet - work --stdin <"$scratch/known"
)sh";

// Runs a script as root in the sandbox, and passes on what it complains of.
void run_script(const client::Client& client, const std::string& sandbox, const char* script,
                Strings arguments, json::object body, const ByteSink& output) {
  arguments.insert(arguments.begin(), {"sh", "-ec", script, "sh"});
  body.insert({{"argv", to_json(arguments)}, {"user", "0"}, {"mode", "stream"}});
  client::Response events = client.open("POST", client::sandbox_path(sandbox) + "/exec", body);
  std::string complaints;
  while (const auto event = events.read_line()) {
    const std::string type = text_of(*event, "type");
    if (type == "exit" && event->at("exit_code") == 0) {
      if (!complaints.empty()) complain(trim(complaints));
      return;
    }
    if (type != "stdout" && type != "stderr") continue;
    const std::string bytes = bytes_in(*event);
    if (type == "stdout") output(bytes);
    if (type == "stderr") complaints.append(bytes, 0, 2000 - complaints.size());
  }
  fail(Code::file_error, "git failed in the sandbox: {}", trim(complaints));
}

// Leaves the file at the start of the next line.
std::string read_line(const Fd& file) {
  std::string line;
  for (char byte = 0; line.size() < 4 * kKiB && read_some(file.get(), {&byte, 1}) == 1 && byte != '\n';)
    line += byte;
  return line;
}

std::string uncommitted_subject(const std::string& sandbox) {
  return "Uncommitted work in sandbox " + sandbox;
}

// Whether moving a branch from `old_tip` to `tip` would lose a commit. The one that an earlier pull made of
// uncommitted work is meant to be replaced.
bool would_lose_work(const Git& git, std::string old_tip, const std::string& tip,
                     const std::string& sandbox) {
  if (git.run({"log", "-1", "--no-show-signature", "--format=%s", old_tip, "--"}) ==
      uncommitted_subject(sandbox))
    old_tip = git.ask({"rev-parse", "--quiet", "--verify", old_tip + "^"}).value_or(tip);
  return !git.ask({"merge-base", "--is-ancestor", old_tip, tip});
}

// Only objects cross, and some of what users take for their files is not in those.
void warn_of_what_stays(const Git& git) {
  if (git.ask({"cat-file", "-e", "HEAD:.gitmodules"}))
    complain("submodules stay behind: their folders will be empty");
  if (git.ask({"grep", "--quiet", "filter=", "HEAD", "--", ":(glob)**/.gitattributes"}))
    complain("files that go through a filter, as with Git LFS, arrive as git stores them");
  if (git.ask({"config", "--get-regexp", "^remote[.].*[.]promisor$"}))
    complain("this is a partial clone, so git first fetches the rest of its history");
}

// Returns the commit. Git checks every object, and that nothing which they refer to is missing, before it
// keeps any.
std::string fetch_work(const Git& git, const client::Client& client, const json::value& details,
                       const std::string& workdir) {
  const std::string sandbox = text_of(details, "id");
  uint64_t room = number_of(details, "disk_mib") * kMiB;
  const std::string known =
      git.run({"rev-list", "--max-count=10000", "--ignore-missing", "--branches", "--tags", "HEAD", "--"});
  const Fd bundle = temporary_file();
  run_script(client, sandbox, kBundle,
             {git.ask({"config", "user.name"}).value_or("Airlock"),
              git.ask({"config", "user.email"}).value_or("airlock@localhost"), uncommitted_subject(sandbox)},
             {{"workdir", workdir}, {"stdin", known + "\n"}}, [&](std::string_view bytes) {
               if (bytes.size() > room)
                 fail(Code::bad_peer, "the sandbox sent more work than its disk can hold");
               room -= bytes.size();
               write_all(bundle.get(), bytes);
             });
  ::lseek(bundle.get(), 0, SEEK_SET);
  std::string tip = read_line(bundle);
  if ((tip.size() != 40 && tip.size() != 64) ||
      tip.find_first_not_of("0123456789abcdef") != std::string::npos)
    fail(Code::bad_peer, "the sandbox sent {} in place of a commit's id", quote(tip));
  if (!read_line(bundle).empty()) {
    // `git fetch` would take the bundle whole, but only since 2.46 does it check the objects.
    while (!read_line(bundle).empty()) {
    }
    try {
      git.pipe({"index-pack", "--stdin", "--fix-thin", "--strict"}, bundle.get(), -1);
    } catch (const Error& error) {
      const bool shallow = git.run({"rev-parse", "--is-shallow-repository"}) == "true";
      fail(Code::bad_peer, "refusing the sandbox's work: {}{}", error.what(),
           shallow
               ? "\nIf it builds on commits that this shallow clone lacks, run git fetch --unshallow first"
               : "");
    }
  }
  if (git.ask({"cat-file", "-t", tip}) != "commit")
    fail(Code::bad_peer, "the sandbox did not send its commit {}", tip);
  return tip;
}

}  // namespace

Repository::Repository(const Path& folder) : git_(folder) {
  head_ = git_.ask({"rev-parse", "--quiet", "--verify", "HEAD^{commit}"}).value_or("");
  if (head_.empty()) fail(Code::file_error, "the repository in {} has no commit yet", quote(folder.native()));
  warn_of_what_stays(git_);
}

void Repository::push_into(const client::Client& client, const std::string& sandbox,
                           const std::string& owner) const {
  const auto send = [&](std::string_view name, const Fd& file) {
    ::lseek(file.get(), 0, SEEK_SET);
    const std::string path = fmt::format("{}/{}", kStaging, name);
    client.upload("PUT", client::with_parameter(client::sandbox_path(sandbox) + "/file", "path", path),
                  [&](const ByteSink& sink) { read_to(file.get(), sink); });
  };
  const auto send_output = [&](std::string_view name, const Strings& arguments, std::string_view input = {}) {
    const Fd output = temporary_file();
    git_.pipe(arguments, temporary_file(input).get(), output.get());
    send(name, output);
  };
  const std::string refs =
      git_.run({"for-each-ref", "--format=create %(refname) %(objectname)", "refs/heads", "refs/tags"});
  const auto content_of = [&](const char* name) {
    return read_file_if_present(git_.run({"rev-parse", "--path-format=absolute", "--git-path", name}))
        .value_or("");
  };
  std::string tips = head_ + "\n" + content_of("MERGE_HEAD");
  for (const auto line : split(refs, '\n')) {
    if (!line.empty()) tips.append(line.substr(line.rfind(' ') + 1)).append("\n");
  }
  send("refs", temporary_file(refs.empty() ? "" : refs + "\n"));
  // A pack, since a bundle of a shallow clone cannot be cloned.
  send_output("pack", {"pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"}, tips);
  send("shallow", temporary_file(content_of("shallow")));
  send("merging", temporary_file(content_of("MERGE_HEAD")));
  if (git_.run({"rev-parse", "--is-inside-work-tree"}) == "true")
    send_output("patch", {"diff-index", "--patch", "--binary", "--ignore-submodules", head_, "--"});

  const auto setting = [&](const char* name) { return git_.ask({"config", name}).value_or(""); };
  run_script(client, sandbox, kUnpack,
             {kRepositoryFolder, kStaging, git_.run({"rev-parse", "--show-object-format"}), head_,
              git_.ask({"symbolic-ref", "--quiet", "HEAD"}).value_or(""),
              public_url(setting("remote.origin.url")).value_or(""), setting("user.name"),
              setting("user.email"), owner},
             {{"workdir", "/"}}, [](std::string_view) {});
}

void pull(const std::string& sandbox, const PullOptions& options) {
  const Git git(options.repo);
  const auto client = connect();
  const json::value details = client.call("GET", client::sandbox_path(sandbox));
  const std::string id = text_of(details, "id");
  const std::string branch =
      options.branch.value_or("airlock/" + (details.at("name").is_null() ? id : text_of(details, "name")));
  const std::string ref = "refs/heads/" + branch;
  if (branch.starts_with('-') || branch == "HEAD" || !git.ask({"check-ref-format", ref}))
    fail(Code::invalid_request, "{} cannot name a branch", quote(branch));
  const std::string old_tip = git.ask({"rev-parse", "--quiet", "--verify", ref}).value_or("");
  const std::string worktrees = git.run({"worktree", "list", "--porcelain"});
  if (std::ranges::count(split(worktrees, '\n'), "branch " + ref) > 0)
    fail(Code::wrong_state, "the branch {} is checked out: name another, or switch away from it", branch);

  const std::string tip = fetch_work(git, client, details, options.workdir);
  if (!old_tip.empty() && !options.force && would_lose_work(git, old_tip, tip, id)) {
    fail(Code::wrong_state, "the branch {} has commits that the sandbox lacks: name another, or give --force",
         branch);
  }
  git.run({"update-ref", "--create-reflog", "-m", "airlock pull " + id, ref, tip, old_tip});
  print_line(branch);
}

}  // namespace airlock::cli
