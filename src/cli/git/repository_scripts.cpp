#include "cli/git/repository_scripts.h"

#include "cli/session/command_stream.h"
#include "cli/ui/output.h"

namespace airlock::cli::scripts {
namespace {

// Notes what the index has as the user's own.
constexpr const char* kNoteStart = R"sh(
note_start() {
  tree=$(git write-tree)
  echo "$tree" >>.git/airlock/trees
  parent=$(git rev-parse --quiet --verify HEAD || true)
  committed=$(git rev-parse --quiet --verify 'HEAD^{tree}' || git mktree </dev/null)
  [ ! -e .git/MERGE_HEAD ] && [ "$tree" != "$committed" ] || return 0
  git -c user.name="$(git config user.name || echo Airlock)" \
    -c user.email="$(git config user.email || echo airlock@localhost)" \
    commit-tree ${parent:+-p "$parent"} -m "$edits_subject" "$tree" >.git/airlock/edits
}
)sh";

// Git LFS's two filters, for a template that lacks it. It keeps the content where git-lfs would. A file that
// was committed without the filter stays as it is until it is changed.
constexpr const char* kLfsFilter = R"sh(
[ "$1" = smudge ] && command -v git-lfs >/dev/null && exec git-lfs smudge -- "$2"
umask 0
store=$(git rev-parse --git-common-dir)/lfs
mkdir -p "$store/tmp"
input=$(mktemp "$store/tmp/XXXXXX")
trap 'rm -f "$input"' EXIT
cat >"$input"
place_of() { echo "$store/objects/$(echo "$1" | sed 's|\(..\)\(..\)|\1/\2/&|')"; }
version='version https://git-lfs.github.com/spec/v1'
size=$(($(wc -c <"$input")))
oid=
[ "$size" -ge 1024 ] || [ "$(head -n 1 "$input" | tr -d '\0')" != "$version" ] ||
  oid=$(sed -n 's/^oid sha256:\([0-9a-f]\{64\}\)$/\1/p' "$input")
if [ "$1" = smudge ] && [ -n "$oid" ] && [ -f "$(place_of "$oid")" ]; then
  cat "$(place_of "$oid")"
elif [ "$1" = smudge ] || [ -n "$oid" ] || [ "$size" = 0 ] ||
  git cat-file blob ":0:$2" 2>/dev/null | cmp -s - "$input"; then
  cat "$input"
else
  oid=$(sha256sum <"$input" | cut -d ' ' -f 1)
  mkdir -p "$(dirname "$(place_of "$oid")")"
  chmod 644 "$input"
  [ -f "$(place_of "$oid")" ] || mv "$input" "$(place_of "$oid")"
  printf '%s\noid sha256:%s\nsize %s\n' "$version" "$oid" "$size"
fi
)sh";

constexpr const char* kNoteCopies = R"sh(
export GIT_INDEX_FILE="$notes/index"
cp -p .git/index "$GIT_INDEX_FILE"
git -c advice.addEmbeddedRepo=false add --all --ignore-errors 2>/dev/null || true
note_start
git ls-files --stage -z >"$notes/arrival"
rm "$GIT_INDEX_FILE"
chown -R "$(stat -c %u:%g .git)" .git
)sh";

constexpr const char* kUnpack = R"sh(
folder=$1 from=$2 format=$3 head=$4 branch=$5 origin=$6 name=$7 email=$8 owner=$9
command -v git >/dev/null || { echo "the template has no git" >&2; exit 1; }
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'
mkdir -p "$folder"
cd "$folder"
if [ "$(cat .git/airlock/sandbox 2>/dev/null)" = "$(cat /proc/sys/kernel/hostname)" ]; then
  rm -rf "$from"
  exit 0
fi
[ ! -e .git ] || { echo "$folder already holds a repository" >&2; exit 1; }
git init --quiet --template= --object-format="$format"
[ ! -s "$from/shallow" ] || cp "$from/shallow" .git/shallow
git index-pack --stdin <"$from/pack" >/dev/null
git update-ref --stdin <"$from/refs"
if [ -n "$branch" ]; then git symbolic-ref HEAD "$branch"; else git update-ref --no-deref HEAD "$head"; fi
[ -z "$head" ] || git read-tree HEAD
mkdir .git/airlock
if [ -e "$from/uses-lfs" ]; then
  mkdir -p .git/lfs "$from/lfs"
  mv "$from/lfs" .git/lfs/objects
  printf %s "$lfs_filter" >.git/airlock/lfs-filter
  for action in clean smudge; do
    git config "filter.lfs.$action" "sh -e \"\$(git rev-parse --git-common-dir)/airlock/lfs-filter\" $action %f"
  done
  git config filter.lfs.required true
fi
if [ -s "$from/patch" ]; then git apply --cached --whitespace=nowarn "$from/patch"; fi
GIT_LFS_SKIP_DOWNLOAD_ERRORS=1 git checkout-index --all --force --index
[ ! -f .gitmodules ] || git submodule --quiet init 2>/dev/null || true
[ ! -s "$from/merging" ] || cp "$from/merging" .git/MERGE_HEAD
[ -z "$origin" ] || git remote add origin "$origin"
git config push.autoSetupRemote true
[ -z "$name" ] || git config user.name "$name"
[ -z "$email" ] || git config user.email "$email"
git config --system --add safe.directory "$folder"
{ echo "$head"; cut -d ' ' -f 3 "$from/refs"; } >.git/airlock/commits
cp .git/airlock/commits .git/airlock/from-host
: >.git/airlock/last-pull
note_start
cat /proc/sys/kernel/hostname >.git/airlock/sandbox
[ -z "$owner" ] || chown -R -- "$owner" .
git ls-files --stage -z >.git/airlock/arrival
[ -z "$owner" ] || chown -- "$owner" .git/airlock/arrival
rm -r "$from"
sync -f . 2>/dev/null || sync
)sh";

constexpr const char* kFindRepository = R"sh(
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=safe.directory GIT_CONFIG_VALUE_0='*'
find_repository() {
  top=$(git rev-parse --show-toplevel)
  cd "$top"
  notes=$(git rev-parse --absolute-git-dir)/airlock
  branch=$(git symbolic-ref --quiet HEAD || echo detached)
}
find_repository
)sh";

// Writes the working tree to objects of its own. `left` gets a line for each piece of work that no pull can
// bring, and `others` the id and name of each other branch, tag, stash and worktree.
constexpr const char* kSurvey = R"sh(
path_of() { git rev-parse --path-format=absolute --git-path "$1"; }
has_own_work() (
  unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY
  cd -- "$1" && [ -e .git ] || exit 0
  if [ -e .git/airlock/commits ]; then
    ! (find_repository && survey && [ -n "$tree" ] && is_all_pulled)
    exit
  fi
  [ -n "$(git --no-optional-locks status --porcelain 2>&1; git rev-list -1 --branches HEAD --not --remotes --tags 2>&1)" ]
)
has_work_in_no_checkout() (
  unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY
  [ -e "$1/HEAD" ] || exit 1
  [ -n "$(sed -n 's/^./^&/p' "$1/airlock/commits" 2>/dev/null |
    git --git-dir="$1" --work-tree=/ rev-list -1 --ignore-missing --stdin --all --not --remotes $([ -e "$1/airlock/commits" ] || echo --tags) 2>&1)" ]
)
survey() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  mkdir -p "$scratch/objects/info"
  path_of objects >"$scratch/objects/info/alternates"
  [ ! -e "$(path_of index)" ] || cp -p "$(path_of index)" "$scratch"
  head=$(git rev-parse --quiet --verify HEAD || true)
  export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY="$scratch/objects"
  : >"$scratch/left"
  git -c core.splitIndex=false -c advice.addEmbeddedRepo=false add --all --ignore-errors 2>"$scratch/complaints" ||
    { [ $? = 1 ] || { cat "$scratch/complaints" >&2; exit 1; }; echo "files that git could not add" >>"$scratch/left"; }
  tree=$(git write-tree)
  git ls-files --stage -z | tr '\0' '\n' | sed -n 's/^160000[^\t]*\t//p' | while IFS= read -r path; do
    [ -n "$(ls -A -- "$path" 2>/dev/null)" ] || continue
    if has_own_work "$path"; then
      printf 'the repository %s\n' "$path" >>"$scratch/left"
    elif [ -e "$path/.git/airlock/commits" ]; then
      continue
    fi
    printf 'not pulled: %s, which is a repository of its own\n' "$path" >>"$scratch/complaints"
  done
  # Git keeps a submodule's repository here once its folder has been emptied or removed.
  find "$(path_of modules)" -name objects -type d -prune 2>/dev/null | while IFS= read -r path; do
    if has_work_in_no_checkout "${path%/objects}"; then printf 'the repository %s\n' "${path%/objects}" >>"$scratch/left"; fi
  done
  git ls-files -z --others --ignored --exclude-standard --directory | tr '\0' '\n' | sed -n 's|/$||p' >"$scratch/ignored"
  while IFS= read -r folder; do find "./$folder" -name .git -prune; done <"$scratch/ignored" | while IFS= read -r path; do
    if has_own_work "${path%/.git}"; then printf 'the repository %s\n' "${path%/.git}" >>"$scratch/left"; fi
  done
  {
    git log --walk-reflogs --format=%gs HEAD -- 2>/dev/null |
      sed -n 's|^checkout: moving from \([0-9a-f]\{40,64\}\) to .*|\1|p' | sort -u | while read -r id; do
      [ -z "$(git rev-list -1 "$id" --not --branches --tags HEAD -- 2>/dev/null)" ] || echo "$id refs/heads/detached"
    done
    git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags
    git stash list --format=%H | { n=0; while read -r id; do echo "$id refs/stash/stash-$n"; n=$((n + 1)); done; }
  } >"$scratch/others"
  git worktree list --porcelain | sed -n '1d; s/^worktree //p' | while IFS= read -r path; do
    if [ -d "$path" ] && (
      unset GIT_INDEX_FILE
      cd -- "$path"
      [ -n "$(git --no-optional-locks status --porcelain; git rev-list -1 HEAD --not --branches --tags)" ]
    ); then
      printf 'not pulled: what is on no branch in the worktree %s\n' "$path" >>"$scratch/complaints"
      printf 'the worktree %s\n' "$path" >>"$scratch/left"
    fi
  done
}
is_all_pulled() {
  [ ! -s "$scratch/left" ] && [ -e "$notes/commits" ] || return 1
  [ "$tree" = "$(git rev-parse --quiet --verify 'HEAD^{tree}')" ] || grep -qx "$tree" "$notes/trees" || return 1
  new=$({ sed -n 's/^./^&/p' "$notes/commits"; cut -d ' ' -f 1 "$scratch/others"; echo "$head"; } |
    git rev-list -1 --ignore-missing --stdin) && [ -z "$new" ]
}
survey
)sh";

constexpr const char* kPack = R"sh(
if [ "$4" = all ] && is_all_pulled; then exit 0; fi
cat "$scratch/complaints" >&2
merging=$(git rev-parse --quiet --verify MERGE_HEAD || true)
work=$(git -c user.name="$1" -c user.email="$2" commit-tree ${head:+-p "$head"} ${merging:+-p "$merging"} -m "$3" "$tree")
echo "$work" | tee "$scratch/wanted"
git cat-file --batch-check='^%(objectname)' | sed -n '/^\^/p' >"$scratch/known"
edits=$(cat "$notes/edits" 2>/dev/null || true)
if [ -n "$edits" ] && git rev-list --quiet --objects "$edits^!" -- 2>/dev/null; then
  echo "edits $edits"
  echo "$edits" >>"$scratch/wanted"
fi
[ ! -e "$notes/from-host" ] || tail -n 100 "$notes/from-host" | sed -n 's/^./pushed &/p'
if [ -s "$notes/last-pull" ]; then
  read -r pulled pulled_head pulled_branch <"$notes/last-pull"
  if [ "$pulled_branch" = "$branch" ] || git merge-base --is-ancestor "$pulled_head" HEAD 2>/dev/null; then
    echo "pulled $pulled"
  else
    echo switched
  fi
fi
{ cat "$scratch/known"; echo "^$work"; sed -n 's/^./^&/p' "$notes/commits" 2>/dev/null || true; } >"$scratch/had"
cut -d ' ' -f 1 "$scratch/others" | cat - "$scratch/had" | git rev-list --ignore-missing --stdin >"$scratch/new"
[ ! -s "$scratch/new" ] || echo other-work
[ ! -s "$scratch/new" ] || while read -r id ref; do
  commit=$(git rev-parse --quiet --verify "$id^{commit}") && grep -qx "$commit" "$scratch/new" || continue
  if [ "$4" = all ]; then
    echo "other $commit ${ref#refs/*/}"
    echo "$commit" >>"$scratch/wanted"
  else
    echo "not pulled: $ref, which is not checked out" >&2
  fi
done <"$scratch/others"
sed 's/^/left /' "$scratch/left"
store=$(git rev-parse --path-format=absolute --git-common-dir)/lfs/objects
[ ! -d "$store" ] || cat "$scratch/wanted" "$scratch/known" | git rev-list --objects --no-object-names --stdin |
  git cat-file --batch-check | sed -n 's/ blob [0-9]\{1,3\}$//p' | git cat-file --batch | tr -d '\0' |
  LC_ALL=C sed -n 's|^oid sha256:\(\([0-9a-f]\{2\}\)\([0-9a-f]\{2\}\)[0-9a-f]\{60\}\)$|\2/\3/\1|p' | while read -r object; do
  [ ! -f "$store/$object" ] || echo "lfs $store/$object"
done
git -c core.quotePath=false ls-files --others --ignored --exclude-standard --directory | head -n 1000 | sed 's/^/ignored /'
echo
cat "$scratch/wanted" "$scratch/known" | git pack-objects --quiet --revs --thin --delta-base-offset --stdout
)sh";

constexpr const char* kNotePull = R"sh(
mkdir -p "$notes"
echo "$1 ${3:-none} $branch" >"$notes/last-pull"
echo "$2" >>"$notes/trees"
shift 2
printf '%s\n' "$@" >>"$notes/commits"
chown -R "$(stat -c %u:%g "$notes/..")" "$notes"
)sh";

constexpr const char* kDescribeForPush = R"sh(
stat -c %u:%g "$notes/.."
git rev-list --max-count=1000 --all
)sh";

constexpr const char* kReceivePush = R"sh(
pack=$1 name=$2 tip=$3 shallow=$4 may_switch=$5
trap 'rm -f "$pack" "$notes/index-before-push" "$notes/index"' EXIT
export GIT_REFLOG_ACTION='airlock push'
git() {
  command git -c core.hooksPath=/dev/null -c gc.auto=0 -c maintenance.auto=false -c submodule.recurse=false \
    -c user.name=Airlock -c user.email=airlock@localhost "$@"
}
is_ancestor() { git merge-base --is-ancestor "$1" "$2" 2>/dev/null; }
tree_of() { git rev-parse --quiet --verify "$1^{tree}"; }

git index-pack --stdin --fix-thin <"$pack" >/dev/null
for id in $shallow; do
  if git cat-file -e "$id" 2>/dev/null && ! git rev-list -2 "$id" >/dev/null 2>&1; then echo "$id" >>.git/shallow; fi
done
git rev-list --quiet "$tip" --not --all
copy=refs/remotes/host/${name:-detached}
# One ref cannot be the folder of another.
git for-each-ref --format='%(refname)' refs/remotes/host | while read -r ref; do
  case $ref in "$copy"/*) git update-ref -d "$ref" ;; esac
  case $copy in "$ref"/*) git update-ref -d "$ref" ;; esac
done
git update-ref "$copy" "$tip"
echo "$tip" | tee -a "$notes/from-host" >>"$notes/commits"
target=${name:+refs/heads/$name}
[ -n "$target" ] || target=detached
head=$(git rev-parse --quiet --verify HEAD || true)

# It carries uncommitted changes over, and fails if the tip changes their files or would replace an ignored file.
check_out_tip() { git checkout --quiet --no-overwrite-ignore ${name:+-B "$name"} "$tip" >/dev/null 2>&1; }
fast_forward() {
  [ -n "$head" ] || { check_out_tip; return; }
  is_ancestor "$head" "$tip" || return 1
  # Git would bring back a file that has been deleted.
  [ -z "$({ git ls-files --deleted | uniq; git diff --name-only --no-renames "$head" "$tip"; } | sort | uniq -d)" ] &&
    check_out_tip
}
# Carries over only what differs from the commit $1. The reflog of refs/airlock/before-push keeps the state before.
move_from() {
  stash=$(git stash create) && git update-ref --create-reflog refs/airlock/before-push "${stash:-$head}" &&
    cp -p .git/index "$notes/index-before-push" || return 1
  if git add --all 2>/dev/null && git update-ref --no-deref HEAD "$1" && check_out_tip; then
    git reset --quiet
    return
  fi
  if [ "$branch" = detached ]; then git update-ref --no-deref HEAD "$head"; else git symbolic-ref HEAD "$branch"; fi
  mv "$notes/index-before-push" .git/index
  return 1
}
# The user may have merged the uncommitted changes, which a pull has made a commit of.
move_past_merged_pull() {
  [ -s "$notes/last-pull" ] && read -r pulled pulled_head _ <"$notes/last-pull" &&
    [ "$pulled_head" = "$head" ] && is_ancestor "$pulled" "$tip" && move_from "$pulled"
}
is_all_from_host() {
  grep -qx "$head" "$notes/from-host" && { [ "$tree" = "$(tree_of HEAD)" ] || [ "$tree" = "$edits" ]; }
}
is_squashed_into_tip() {
  grep -qx "$tree" "$notes/trees" && git rev-list --format=%T -1000 "$head..$tip" | grep -qx "$tree"
}
# The user may have amended or rebased what they sent, or squashed the sandbox's work into one commit.
move_unless_work_is_lost() {
  grep -qx "$head" "$notes/commits" && cp -p .git/index "$notes/index" || return 1
  tree=$(export GIT_INDEX_FILE="$notes/index" && git add --all 2>/dev/null && git write-tree) || return 1
  edits=$(tree_of "$(cat "$notes/edits" 2>/dev/null)" 2>/dev/null || true)
  is_all_from_host || is_squashed_into_tip || return 1
  move_from "$(git commit-tree -m 'Before a push' "$tree")" && rm -f "$notes/edits" && : >"$notes/last-pull"
}
move_head() {
  for state in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD BISECT_LOG rebase-merge rebase-apply; do
    [ ! -e ".git/$state" ] || return 1
  done
  fast_forward || move_past_merged_pull || move_unless_work_is_lost
}
move_other_branch() { git fetch --quiet --no-tags --no-recurse-submodules . "$copy:$target" 2>/dev/null; }

if [ "$target" = "$branch" ]; then
  if is_ancestor "$tip" HEAD; then echo has-it; elif move_head; then echo moved; else echo diverged; fi
elif [ -n "$may_switch" ] && is_ancestor "$tip" HEAD; then
  echo has-it
elif [ -n "$name" ] && ! is_ancestor "$tip" "$target" && ! move_other_branch; then
  echo diverged
elif [ -n "$may_switch" ] && { [ -z "$name" ] || is_ancestor "$target" "$tip"; } && move_head; then
  echo moved
else
  echo elsewhere
fi
)sh";

std::string define_note_start() { return fmt::format("edits_subject='{}'\n{}", kEditsSubject, kNoteStart); }

}  // namespace

std::string unpack() {
  return fmt::format("lfs_filter={}\n{}{}", shell_quote(kLfsFilter), define_note_start(), kUnpack);
}
std::string note_copies() { return define_note_start() + kFindRepository + kNoteCopies; }
std::string check_all_pulled() { return std::string(kFindRepository) + kSurvey + "is_all_pulled\n"; }
std::string pack_work() { return std::string(kFindRepository) + kSurvey + kPack; }
std::string note_pull() { return std::string(kFindRepository) + kNotePull; }

std::string describe_for_push() { return std::string(kFindRepository) + kDescribeForPush; }

std::string receive_push() { return std::string(kFindRepository) + kReceivePush; }

Strings command_for(const std::string& script, const Strings& arguments) {
  Strings command{"sh", "-ec", script, "sh"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

void run(const client::Client& client, const std::string& sandbox, const Strings& command, api::Exec body,
         const ByteSink& output) {
  body.argv = command;
  if (body.user.empty()) body.user = "0";
  auto events = CommandStream::start(client, sandbox, std::move(body));
  std::string complaints;
  while (const auto event = events.next()) {
    if (event->exit && event->exit->exit_code == 0) {
      if (!complaints.empty()) print_notice(trim(complaints));
      return;
    }
    if (event->missed > 0)
      fail(Code::file_error, "some of what git sent from the sandbox was lost: try again");
    if (event->stream == api::OutputStream::stderr) {
      complaints.append(event->bytes, 0, 2000 - complaints.size());
    } else if (!event->bytes.empty()) {
      output(event->bytes);
    }
  }
  fail(Code::file_error, "git failed in the sandbox: {}", trim(complaints));
}

}  // namespace airlock::cli::scripts
