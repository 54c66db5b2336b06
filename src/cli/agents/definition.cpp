#include "cli/agents/definition.h"

#include <set>

#include "base/os/files.h"
#include "base/os/home.h"
#include "base/os/process.h"
#include "base/text.h"
#include "base/units.h"
#include "policy/document.h"

namespace airlock::cli::agents {
namespace {

std::vector<Path> folders() {
  return {user_config_folder() / "agents", own_executable().parent_path() / "agents"};
}

[[noreturn]] void no_such_agent(const std::string& name) {
  std::set<std::string> known;
  for (const Path& folder : folders()) {
    std::error_code missing;
    for (const auto& file : fs::directory_iterator(folder, missing)) {
      if (file.path().extension() == ".toml") known.insert(file.path().stem());
    }
  }
  fail(Code::invalid_request, "there is no agent {}: choose one of {}, or describe yours in a file in {}",
       quote(name), join({known.begin(), known.end()}, ", "), folders().front().native());
}

void validate(const Definition& agent, const policy::Document& document) {
  if (agent.version != 1) document.refuse("version", "this Airlock knows only version 1 of agents' files");
  if (trim(agent.run).empty())
    document.refuse("run", "it needs 'run', the shell script that starts the agent");
  for (size_t i = 0; i < agent.keys.size(); ++i) {
    if (agent.keys[i].env.empty() || !is_word(agent.keys[i].env, "_") || agent.keys[i].for_.empty())
      document.refuse(fmt::format("keys[{}]", i),
                      "a key needs 'env', the name of its variable, and 'for', a list of hosts");
  }
  if (const auto& login = agent.login;
      login && (login->env.empty() || !is_word(login->env, "_") || login->for_.empty() ||
                !login->refresh_token.starts_with('/')))
    document.refuse(
        "login", "a login needs 'env', 'for', and 'refresh_token', a JSON pointer such as /tokens/refresh");
  for (size_t i = 0; i < agent.bring.size(); ++i) {
    const Path path = Path(agent.bring[i]).lexically_normal();
    if (path.empty() || path.is_absolute() || is_one_of(path.begin()->native(), {".", "..", "~"}))
      document.refuse(fmt::format("bring[{}]", i),
                      "'bring' takes paths inside your home folder, such as .config/tool/rules");
  }
}

}  // namespace

Definition Definition::load(const std::string& name) {
  if (!is_word(name, "-_") || name.size() > 64) no_such_agent(name);
  for (const Path& folder : folders()) {
    const Path file = folder / (name + ".toml");
    if (!fs::exists(file)) continue;
    const policy::Document document(file, read_file(file, kMiB));
    auto agent = document.as<Definition>();
    validate(agent, document);
    agent.name = name;
    return agent;
  }
  no_such_agent(name);
}

}  // namespace airlock::cli::agents
