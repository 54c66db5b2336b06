#include "cli/git/git.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "base/text.h"
#include "base/units.h"
#include "net/url.h"

namespace airlock::cli {
namespace {

constexpr uint64_t kMaxOutputBytes = 256 * kMiB;

void lower_limits() {
  for (const auto& [resource, most] : {std::pair{RLIMIT_DATA, 2 * kGiB},
                                       {RLIMIT_FSIZE, kMaxOutputBytes},
                                       {RLIMIT_CPU, 120},
                                       {RLIMIT_CORE, 0}})
    lower_resource_limit(resource, most);
}

std::string read_back(const Fd& file) {
  ::lseek(file.get(), 0, SEEK_SET);
  return read_all(file.get(), kMaxOutputBytes);
}

}  // namespace

Fd temporary_file(std::string_view content) {
  std::string name = fs::temp_directory_path() / "airlock-XXXXXX";
  Fd file(check(::mkostemp(name.data(), O_CLOEXEC), "make a temporary file"));
  ::unlink(name.c_str());
  write_all_at(file.get(), content, 0);
  return file;
}

Git::Git(const Path& folder) : folder_(fs::absolute(folder)) {
  if (!find_program("git")) fail(Code::file_not_found, "this needs git, which is not installed");
  if (run({"rev-parse", "--is-inside-work-tree"}) == "true") folder_ = run({"rev-parse", "--show-toplevel"});
}

Git Git::with_limits() const {
  Git copy = *this;
  copy.is_limited_ = true;
  return copy;
}

Git Git::with_index(const Path& file) const {
  Git copy = *this;
  copy.index_ = file;
  return copy;
}

void Git::pipe(const Strings& arguments, int input, int output) const {
  // The repository may have been copied out of a sandbox, so it must not name programs for git to run.
  Strings argv{"git", "-C", folder_, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"};
  if (index_) {
    argv.insert(argv.begin(), {"env", "GIT_INDEX_FILE=" + index_->native()});
    argv.insert(argv.end(), {"-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"});
  }
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  const Fd complaints = temporary_file();
  const SpawnOptions options{.argv = argv,
                             .fds = {input, output, complaints.get()},
                             .prepare = is_limited_ ? lower_limits : nullptr};
  if (Process::spawn(options).wait().success()) return;
  fail(Code::file_error, "git {} failed in {}: {}", arguments.at(0), folder_.native(),
       trim(read_back(complaints)).substr(0, 2000));
}

std::string Git::run(const Strings& arguments, std::string_view input) const {
  const Fd output = temporary_file();
  pipe(arguments, temporary_file(input).get(), output.get());
  std::string text = read_back(output);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

OptionalString Git::ask(const Strings& arguments) const {
  try {
    return run(arguments);
  } catch (const Error& error) {
    if (error.code() != Code::file_error) throw;
    return std::nullopt;
  }
}

Strings Git::submodules() const {
  Strings paths;
  if (!fs::exists(folder_ / ".gitmodules")) return paths;
  // Each is "MODE ID STAGE", a tab and a path.
  for (const auto& entry : words_of(run({"ls-files", "--stage", "-z"}), '\0')) {
    const std::string path(cut(entry, '\t').after.value_or(""));
    if (entry.starts_with("160000 ") && !fs::is_symlink(folder_ / path) &&
        fs::exists(folder_ / path / ".git") && ask({"-C", path, "rev-parse", "--show-prefix"}) == "" &&
        (paths.empty() || paths.back() != path))
      paths.push_back(path);
  }
  return paths;
}

Strings words_of(std::string_view text, char separator) {
  Strings words;
  for (const auto word : split(text, separator)) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

OptionalString public_url(std::string_view remote) {
  // Without a scheme it is [USER@]HOST:PATH, or a folder.
  const auto [host, path] = cut(remote, ':');
  if (!path || contains(host, "/") || path->starts_with(':')) return std::nullopt;
  auto url = Url::parse(path->starts_with("//")
                            ? std::string(remote)
                            : fmt::format("ssh://{}/{}", host, path->substr(path->starts_with('/') ? 1 : 0)));
  // An '@' past the host means a password with a slash in it.
  if (!url || !is_one_of(url->scheme, {"http", "https", "ssh", "git"}) || !is_word(url->host, "-.") ||
      url->path.empty() || contains(url->path + url->query.value_or("") + url->fragment.value_or(""), "@"))
    return std::nullopt;
  if (!url->is_web()) return "https://" + url->host + url->path;
  return url->scheme + "://" + url->host_and_port() + url->path;
}

}  // namespace airlock::cli
