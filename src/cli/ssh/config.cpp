// The commands that point OpenSSH's client at the server in this program.
#include <csignal>

#include <unistd.h>

#include "base/os/files.h"
#include "base/os/home.h"
#include "base/os/process.h"
#include "cli/session/connect.h"
#include "cli/ssh/server.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

constexpr std::string_view kDomain = ".airlock";
constexpr const char* kHostKeyFile = "host_key";
// An editor that is started from the desktop lacks the shell's variables. This file has those that choose the
// daemon.
constexpr const char* kDaemonFile = "daemon.json";
constexpr auto kDaemonVariables =
    std::to_array<const char*>({"AIRLOCK_URL", "AIRLOCK_API_KEY", "AIRLOCK_PROJECT", "AIRLOCK_CA",
                                "AIRLOCK_HOME", "AIRLOCK_CONFIG", "XDG_STATE_HOME", "XDG_CONFIG_HOME"});

Path provide_settings_folder() {
  Path folder = fs::absolute(user_config_folder()) / "ssh";
  fs::create_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  replace_file(folder / "known_hosts",
               "airlock " + ssh_server::provide_host_key(folder / kHostKeyFile) + "\n");
  return folder;
}

// OpenSSH expands %h and the like in some settings.
std::string without_tokens(std::string text) {
  replace_all(text, "%", "%%");
  return text;
}

std::string in_double_quotes(const std::string& path) {
  if (has_control(path) || contains_any(path, {"\"", "\\", "${"}))
    fail(Code::invalid_request,
         "OpenSSH's settings cannot name the path {}: set XDG_CONFIG_HOME to another folder", quote(path));
  return "\"" + path + "\"";
}

Strings client_settings(const Path& folder, const std::string& proxy_options) {
  const std::string proxy = shell_quote(own_executable().native()) + " ssh --stdio" + proxy_options;
  return {"ProxyCommand " + without_tokens(proxy) + " '%n'",
          std::string("User ") + ssh_server::kDefaultLogin,
          "HostKeyAlias airlock",
          "UserKnownHostsFile " + in_double_quotes(without_tokens(folder / "known_hosts")),
          "StrictHostKeyChecking yes",
          "UpdateHostKeys no",
          "ForwardAgent no",
          "ForwardX11 no"};
}

void save_daemon(const Path& folder) {
  StringMap saved;
  for (const std::string name : kDaemonVariables) {
    const bool is_path = is_one_of(name, {"AIRLOCK_CA", "AIRLOCK_HOME", "AIRLOCK_CONFIG"});
    if (const auto value = environment_variable(name.c_str()))
      saved[name] = is_path ? fs::absolute(*value).native() : *value;
  }
  replace_file(folder / kDaemonFile, encode(saved));
}

void use_saved_daemon(const Path& folder) {
  for (const char* name : kDaemonVariables) ::unsetenv(name);
  for (const auto& [name, value] : decode<StringMap>(read_file(folder / kDaemonFile)))
    ::setenv(name.c_str(), value.c_str(), 1);
}

// At the top, since OpenSSH takes the first value of each setting, and a later Include would belong to the
// Host above it.
void include_in_users_settings(const Path& file) {
  const Path folder = user_home() / ".ssh";
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  // Many keep it in a repository of their own, behind a link.
  const Path settings = fs::weakly_canonical(folder / "config");
  // The path is a pattern, in which OpenSSH 9.9 and later also expand '%'.
  std::string pattern = file;
  std::ranges::replace_if(pattern, [](char each) { return each == '%' || each == '[' || each == '*'; }, '?');
  const std::string line = "Include " + in_double_quotes(pattern) + "\n";
  const auto old = read_file_if_present(settings);
  if (old && old->starts_with(line)) return;
  std::string rest = "\n" + old.value_or("");
  replace_all(rest, "\n" + line, "\n");
  replace_file(settings, line + rest.substr(1),
               old ? static_cast<mode_t>(fs::status(settings).permissions()) : 0600);
  print_notice(fmt::format("added one line to {}, so that ssh NAME.airlock reaches the sandbox NAME",
                           settings.native()));
}

}  // namespace

int ssh(const std::string& sandbox, const Strings& command) {
  if (!find_program("ssh"))
    fail(Code::file_not_found,
         "this needs OpenSSH's client, which is not installed; airlock shell needs nothing");
  const std::string id = connect().call(api::kGetSandbox(sandbox)).id;
  Strings argv{"ssh"};
  for (const auto& setting : client_settings(provide_settings_folder(), ""))
    argv.insert(argv.end(), {"-o", setting});
  argv.insert(argv.end(), {"--", id + std::string(kDomain)});
  argv.insert(argv.end(), command.begin(), command.end());
  std::vector<char*> pointers;
  for (auto& word : argv) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return check(::execvp(pointers[0], pointers.data()), "run ssh");
}

void configure_ssh(bool only_print) {
  const Path folder = provide_settings_folder();
  save_daemon(folder);
  // The name goes to a shell in single quotes, and may come from a submodule's URL that a guest wrote.
  const std::string block =
      fmt::format("Host *{} \"!*'*\"\n  {}", kDomain,
                  join(client_settings(folder, " --settings " + shell_quote(folder.native())), "\n  "));
  replace_file(folder / "config", block + "\n");
  if (!only_print) include_in_users_settings(folder / "config");
  print_line(block);
}

void serve_ssh_on_stdio(const std::string& host, const OptionalString& settings) {
  if (settings) use_saved_daemon(*settings);
  const std::string name = host.ends_with(kDomain) ? host.substr(0, host.size() - kDomain.size()) : host;
  // By id, since a name can pass to another sandbox.
  const std::string id = connect().call(api::kGetSandbox(name)).id;
  // OpenSSH sends SIGHUP as it exits. The end of its input follows, and the terminals still have to be hung
  // up then.
  const Fd held_signals = open_signals({SIGHUP, SIGINT});
  ssh_server::serve(id, (settings ? Path(*settings) : provide_settings_folder()) / kHostKeyFile);
}

}  // namespace airlock::cli
