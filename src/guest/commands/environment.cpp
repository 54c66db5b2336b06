#include "guest/commands/environment.h"

#include <algorithm>

#include "base/os/files.h"
#include "guest/system/system_files.h"
#include "guest/system/trust.h"

namespace airlock::guest {
namespace {

constexpr const char* kProfile = "/dev/airlock/profile";
constexpr const char* kSudoersFolder = "/dev/airlock/sudoers.d";
constexpr const char* kSudoVariables = "/dev/airlock/sudo-variables";
// Carries a command's own PATH past a profile that replaces PATH.
constexpr const char* kOwnPath = "AIRLOCK_PATH";
constexpr const char* kCommonTerminal = "xterm-256color";

void add_defaults(StringMap& variables) {
  variables.merge(trust_environment());
  variables.emplace("LANG", "C.UTF-8");
}

std::string value_of(const StringMap& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found != variables.end() ? found->second : "";
}

bool has_terminfo(const StringMap& variables) {
  const std::string name = value_of(variables, "TERM");
  // Programs know this one without a description, and it must not be taken for a better terminal.
  if (name == "dumb") return true;
  if (name.empty() || !is_word(name, "-_.+")) return false;
  const std::string folders = fmt::format(
      "{}:{}/.terminfo:{}:/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo",
      value_of(variables, "TERMINFO"), value_of(variables, "HOME"), value_of(variables, "TERMINFO_DIRS"));
  return std::ranges::any_of(split(folders, ':'), [&](std::string_view folder) {
    std::error_code unreadable;
    return !folder.empty() && fs::exists(Path(folder) / name.substr(0, 1) / name, unreadable);
  });
}

// Those that describe an account must follow the account, and a shell cannot hold a name with punctuation.
bool is_shareable(const std::string& name) {
  return is_word(name, "_") && !is_digit(name[0]) &&
         !is_one_of(name, {"HOME", "USER", "LOGNAME", "SHELL", "MAIL", "PATH"});
}

// A variable that is set already stays, since the command may have had a value of its own.
std::string profile_for(const StringMap& variables) {
  std::string script;
  for (const auto& [name, value] : variables) {
    if (is_shareable(name))
      script += fmt::format("[ -n \"${{{0}+set}}\" ] || export {0}={1}\n", name, shell_quote(value));
  }
  if (variables.contains("PATH")) script += "export PATH=" + shell_quote(variables.at("PATH")) + "\n";
  return script + fmt::format("[ -z \"${{{0}-}}\" ] || export PATH=\"${0}\"\n", kOwnPath);
}

// The dynamic loader takes these from a set-uid program, so sudo cannot keep them.
std::string variables_that_sudo_never_sees(const StringMap& variables) {
  std::string lines;
  for (const auto& [name, value] : variables) {
    if (is_shareable(name) && !has_control(value) &&
        (name.starts_with("LD_") || is_one_of(name, {"TMPDIR", "LOCPATH", "TZDIR", "GCONV_PATH"})))
      lines += fmt::format("{}=\"{}\"\n", name, value);
  }
  return lines;
}

std::string sudoers_for(const StringMap& variables, bool has_variables_file) {
  std::string lines;
  for (const auto& [name, value] : variables) {
    if (is_shareable(name)) lines += fmt::format("Defaults env_keep += \"{}\"\n", name);
  }
  if (has_variables_file) lines += fmt::format("Defaults env_file = \"{}\"\n", kSudoVariables);
  std::string path = value_of(variables, "PATH");
  if (path.empty() || has_control(path) || contains_any(path, {"\"", "\\"})) return lines;
  // An image's PATH often lacks the administrator's programs.
  for (const auto folder : split(wire::kDefaultPath, ':')) {
    if (std::ranges::count(split(path, ':'), folder) == 0) path.append(":").append(folder);
  }
  return lines + fmt::format("Defaults secure_path = \"{}\"\n", path);
}

}  // namespace

std::vector<std::string> environment_for(const wire::StartCommand& request, const Account& account) {
  StringMap variables = request.env;
  const std::string path = value_of(variables, "PATH");
  if (!path.empty() && path != value_of(request.shared_env.value_or(StringMap()), "PATH"))
    variables[kOwnPath] = path;
  add_defaults(variables);
  variables.insert({{"PATH", wire::kDefaultPath},
                    {"HOME", account.home},
                    {"USER", account.name},
                    {"LOGNAME", account.name},
                    {"SHELL", account.shell}});
  if (request.may_replace_term && !has_terminfo(variables)) variables.erase("TERM");
  if (request.tty) variables.emplace("TERM", kCommonTerminal);
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

StringMap environment_hooks() {
  // The profile comes first, so that the image's own scripts can add to PATH.
  return {{"/etc/profile.d/00-airlock.sh", fmt::format("[ ! -r {0} ] || . {0}\n", kProfile)},
          {"/etc/sudoers.d/airlock", fmt::format("#includedir {}\n", kSudoersFolder)}};
}

void share_environment(StringMap variables) {
  add_defaults(variables);
  const std::string unseen = variables_that_sudo_never_sees(variables);
  put_file(kProfile, profile_for(variables));
  if (!unseen.empty()) put_file(kSudoVariables, unseen);
  put_file(Path(kSudoersFolder) / "environment", sudoers_for(variables, !unseen.empty()), 0440);
}

}  // namespace airlock::guest
