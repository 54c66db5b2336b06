#include "cli/agents/user_files.h"

#include <regex>

#include <sys/stat.h>
#include <unistd.h>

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

bool starts_with_random_word(std::string_view text) {
  const std::string_view word = text.substr(0, 16);
  return word.size() == 16 && is_word(word, "-_") && std::ranges::count(word, '-') <= 2 &&
         std::ranges::any_of(word, is_digit);
}

bool has_password_in_url(std::string_view content) {
  for (size_t at = content.find("://"); at != std::string_view::npos; at = content.find("://", at + 1)) {
    const std::string_view rest = content.substr(at + 3, 512);
    const auto [login, host] = cut(rest.substr(0, rest.find_first_of("/ \t\r\n")), '@');
    if (host && contains(login, ":")) return true;
  }
  return false;
}

// Whether it has a private key, a URL with a password, or a long word with the prefix of a well-known token.
bool holds_credential(std::string_view content) {
  if (contains(content, "PRIVATE KEY-----") || has_password_in_url(content)) return true;
  for (const std::string_view prefix :
       {"sk-", "sk-ant-", "sk-or-v1-", "sk-proj-", "sk_live_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_",
        "glpat-", "xoxb-", "xoxp-", "AIza", "AKIA", "ASIA", "hf_", "npm_", "pypi-"}) {
    for (size_t at = content.find(prefix); at != std::string_view::npos; at = content.find(prefix, at + 1)) {
      if ((at == 0 || !is_letter(content[at - 1])) &&
          starts_with_random_word(content.substr(at + prefix.size())))
        return true;
    }
  }
  return false;
}

bool is_inside(const Path& file, const Path& folder) {
  return *file.lexically_relative(folder).begin() != "..";
}

class Packer {
 public:
  Packer(const Path& home, const Strings& secrets, const ByteSink& sink)
      : home_(fs::weakly_canonical(home)), secrets_(secrets), archive_(sink, TarWriter::Format::gnu) {}

  void add(const Path& name) {
    std::error_code dangling;
    const Path file = fs::canonical(home_ / name, dangling);
    // A repository's history may have anything, and installed packages are large. A link may lead back to a
    // folder above.
    if (dangling || is_one_of(name.filename().native(), {".git", "node_modules", ".venv", "__pycache__"}) ||
        std::ranges::count(open_folders_, file) > 0)
      return;
    const bool is_folder = fs::is_directory(file);
    if (!is_folder && !fs::is_regular_file(file)) return;
    if (is_named_like_credential(name) || is_named_like_credential(file.lexically_relative(home_)) ||
        !may_lead_to(name, file) || ::access(file.c_str(), R_OK) != 0 || ++files_ > kMostFiles)
      return left_out_.push_back(name);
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
  // The user has placed a folder such as "skills", and each skill in it. What a skill holds may be a
  // stranger's, so a link there must stay inside the skill, or lead to the same path in another tree, as
  // those of a manager of dotfiles do.
  bool may_lead_to(const Path& name, const Path& file) const {
    if (open_folders_.size() < 2 || is_inside(file, open_folders_[1])) return true;
    Path above = name;
    for (size_t i = 0; i <= open_folders_.size(); ++i) above = above.parent_path();
    return file.native().ends_with(name.native().substr(above.native().size()));
  }

  void add_file(const Path& name, const Path& file) {
    if (bytes_ + fs::file_size(file) > kMostBytes) return left_out_.push_back(name);
    const std::string content = read_file(file);
    const auto is_in_content = [&](const std::string& secret) { return contains(content, secret); };
    if (holds_credential(content) || std::ranges::any_of(secrets_, is_in_content))
      return left_out_.push_back(name);
    bytes_ += content.size();
    const bool is_program = (fs::status(file).permissions() & fs::perms::owner_exec) != fs::perms::none;
    archive_.add(name, {.mode = S_IFREG | (is_program ? 0755U : 0644U),
                        .modified = now_ms() / 1000,
                        .size = content.size()});
    archive_.write(content);
  }

  Path home_;
  const Strings& secrets_;
  TarWriter archive_;
  std::vector<Path> open_folders_;
  Strings left_out_;
  uint64_t bytes_ = 0;
  size_t files_ = 0;
};

}  // namespace

Strings pack_user_files(const Path& home, const Strings& paths, const Strings& secrets,
                        const ByteSink& sink) {
  Packer packer(home, secrets, sink);
  for (const auto& path : paths) packer.add(Path(path).lexically_normal());
  return packer.finish();
}

}  // namespace airlock::cli::agents
