#include "cli/agents/user_files.h"

#include <regex>

#include <sys/stat.h>

#include "archive/tar_writer.h"
#include "base/os/files.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::cli::agents {
namespace {

constexpr uint64_t kMostBytes = 256 * kMiB;
constexpr size_t kMostFiles = 20'000;

bool is_named_like_credential(const Path& path) {
  static const std::regex kName(
      R"(\.(ssh|aws|azure|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|envrc|git-credentials|claude\.json)|gcloud|hosts\.yml|)"
      R"(\.env(\..*)?|.*\.(env|pem|key|p12|pfx)|id_(rsa|dsa|ecdsa|ed25519).*|\.?(credentials|secrets?|token)|)"
      R"(.*(auth|credentials?|creds|secrets?|tokens?|accounts)\.(json|ya?ml|toml|txt|ini))",
      std::regex::icase);
  return std::ranges::any_of(path, [](const Path& name) { return std::regex_match(name.native(), kName); });
}

// Whether it has a private key, or a long word with the prefix of a well-known token.
bool holds_credential(std::string_view content) {
  if (contains(content, "PRIVATE KEY-----")) return true;
  for (const std::string_view prefix :
       {"sk-", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "AIza", "npm_"}) {
    for (size_t at = content.find(prefix); at != std::string_view::npos; at = content.find(prefix, at + 1)) {
      const std::string_view rest = content.substr(at + prefix.size(), 20);
      const bool looks_random = std::ranges::any_of(rest, is_digit) && to_lower(rest) != rest;
      if ((at == 0 || !is_letter(content[at - 1])) && rest.size() == 20 && is_word(rest, "-_") &&
          looks_random)
        return true;
    }
  }
  return false;
}

class Packer {
 public:
  Packer(const Path& home, const ByteSink& sink)
      : home_(fs::weakly_canonical(home)), archive_(sink, TarWriter::Format::gnu) {}

  void add(const Path& name) {
    std::error_code dangling;
    const Path file = fs::canonical(home_ / name, dangling);
    // A repository's history may have anything, and a link may lead back to a folder above.
    if (dangling || name.filename() == ".git" || std::ranges::count(open_folders_, file) > 0) return;
    const bool is_folder = fs::is_directory(file);
    if (!is_folder && !fs::is_regular_file(file)) return;
    if (is_named_like_credential(name) || is_named_like_credential(file.lexically_relative(home_)))
      return left_out_.push_back(name);
    bytes_ += is_folder ? 0 : fs::file_size(file);
    if (++files_ > kMostFiles || bytes_ > kMostBytes)
      fail(Code::too_large, "the files that the agent brings in come to more than {} or {} files, at {}",
           format_bytes(kMostBytes), kMostFiles, quote(name.native()));
    if (!is_folder) return add_file(name, file);
    open_folders_.push_back(file);
    for (const auto& entry : fs::directory_iterator(file)) add(name / entry.path().filename());
    open_folders_.pop_back();
  }

  Strings finish() {
    archive_.finish();
    return left_out_;
  }

 private:
  void add_file(const Path& name, const Path& file) {
    const std::string content = read_file(file);
    if (holds_credential(content)) return left_out_.push_back(name);
    const bool is_program = (fs::status(file).permissions() & fs::perms::owner_exec) != fs::perms::none;
    archive_.add(name, {.mode = S_IFREG | (is_program ? 0755U : 0644U),
                        .modified = now_ms() / 1000,
                        .size = content.size()});
    archive_.write(content);
  }

  Path home_;
  TarWriter archive_;
  std::vector<Path> open_folders_;
  Strings left_out_;
  uint64_t bytes_ = 0;
  size_t files_ = 0;
};

}  // namespace

Strings pack_user_files(const Path& home, const Strings& paths, const ByteSink& sink) {
  Packer packer(home, sink);
  for (const auto& path : paths) packer.add(Path(path).lexically_normal());
  return packer.finish();
}

}  // namespace airlock::cli::agents
