#include "service/templates/builds/download.h"

#include "base/os/fd.h"
#include "net/url.h"

namespace airlock::service {
namespace {

constexpr const char* kFolder = "/download";
constexpr std::string_view kDigestPrefix = "sha256:";

// The body of a refusal says which rule would allow the request.
constexpr const char* kFetchFile = R"sh(url=$1 file=$2
mkdir /download
umask 077
curl --silent --show-error --fail-with-body --location --globoff --proto =http,https --remote-time \
  --url "$url" --output "$file" || { head -c 500 "$file" 2>/dev/null; exit 1; })sh";

constexpr const char* kFetchRepository = R"sh(url=$1 ref=$2 commit=$3 keep=$4
git init --quiet /download
cd /download
git remote add -- origin "$url"
git fetch --quiet --depth=1 -- origin "${ref:-HEAD}"
git checkout --quiet --detach FETCH_HEAD
case $(git rev-parse HEAD) in
"$commit"*) ;;
*) echo "the commit is $(git rev-parse HEAD), and should be $commit" && exit 1 ;;
esac
git submodule --quiet update --init --recursive --depth=1
[ -n "$keep" ] || find . -name .git -prune -exec rm -r {} +)sh";

RunStep step_of(const char* script, std::initializer_list<std::string> arguments) {
  RunStep step{.argv = {"/bin/sh", "-ec", script, "sh"}, .workdir = "/", .name = "the download"};
  step.argv.insert(step.argv.end(), arguments);
  return step;
}

// The last name of the URL's path. Docker has a stand-in for one that is missing.
std::string file_name_of(std::string_view url) {
  const std::string path = Url::parse(url).value_or(Url()).path;
  const std::string name = Path(percent_decode(path).value_or(path)).filename();
  return is_one_of(name, {"", ".", ".."}) || has_control(name) ? "__unnamed__" : name;
}

// What to check out is given as "#REF:FOLDER", or in the query.
Download plan_checkout(std::string_view address, std::string_view fragment, const std::string& checksum,
                       bool keeps_git_folder) {
  const auto [repository, query] = cut(address, '?');
  const auto [ref, folder] = cut(fragment, ':');
  StringMap wanted{
      {"ref", std::string(ref)}, {"subdir", std::string(folder.value_or(""))}, {"checksum", checksum}};
  // A "+" is common in the names of tags, and a space cannot be in one.
  std::string fields(query.value_or(""));
  replace_all(fields, "+", "%2B");
  for (const auto& [key, value] : parse_query(fields)) {
    if (key == "tag" || key == "branch") {
      wanted["ref"] = (key == "tag" ? "refs/tags/" : "refs/heads/") + value;
    } else if (key == "commit" || wanted.contains(key)) {
      wanted[key == "commit" ? "checksum" : key] = value;
    } else {
      fail(Code::invalid_request, "{} is not supported in a repository's URL", quote(key));
    }
  }
  if (!is_word(wanted["checksum"], ""))
    fail(Code::invalid_request, "the checksum of a Git repository must be a commit's id");
  return {step_of(kFetchRepository, {std::string(repository), wanted["ref"], wanted["checksum"],
                                     keeps_git_folder ? "yes" : ""}),
          kFolder + (Path("/") / wanted["subdir"]).lexically_normal().native()};
}

}  // namespace

bool is_remote(std::string_view source) { return contains(source, "://") || source.starts_with("git@"); }

Download Download::plan(const std::string& url, const std::string& checksum, bool keeps_git_folder) {
  if (!url.starts_with("https://") && !url.starts_with("http://"))
    fail(Code::invalid_request, "ADD takes only URLs of HTTP and HTTPS, not {}", quote(url));
  const auto [address, fragment] = cut(url, '#');
  if (cut(address, '?').before.ends_with(".git"))
    return plan_checkout(address, fragment.value_or(""), checksum, keeps_git_folder);
  const std::string path = Path(kFolder) / file_name_of(address);
  Download download{step_of(kFetchFile, {std::string(address), path}), path};
  if (checksum.empty()) return download;
  download.sha256 = to_lower(checksum.substr(std::min(checksum.size(), kDigestPrefix.size())));
  if (!checksum.starts_with(kDigestPrefix) || from_hex(*download.sha256).value_or("").size() != 32)
    fail(Code::invalid_request, "--checksum takes sha256: and 64 hex digits, not {}", quote(checksum));
  return download;
}

}  // namespace airlock::service
