#include "cli/agents/agent_template.h"

#include <set>

#include "archive/tar_writer.h"
#include "base/digest.h"
#include "cli/commands/templates.h"
#include "cli/ui/output.h"
#include "model/template.h"

namespace airlock::cli::agents {
namespace {

// Its value tells what the template was built from.
constexpr const char* kRecipeVariable = "AIRLOCK_AGENT_RECIPE";

constexpr const char* kPrepareImage = R"sh(#!/bin/sh -e
for program in git sudo; do
  command -v $program >/dev/null || { echo "The image lacks $program: install it, or build FROM base" >&2; exit 1; }
done
id user >/dev/null 2>&1 || useradd --create-home --shell /bin/bash user 2>/dev/null || adduser -D user
[ -e /etc/sudoers.d/user ] || { echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user; chmod 440 /etc/sudoers.d/user; }
)sh";

// Debian's npm 9 would fetch the agent's programs for musl too, which doubles the download.
constexpr const char* kInstallFromNpm = R"sh(
major=$(node --version 2>/dev/null | tr -d v | cut -d . -f 1)
[ "${major:-0}" -ge 20 ] || { echo "The image needs Node.js 20 or later. For base, run airlock setup --rebuild" >&2; exit 1; }
export npm_config_cache=/tmp/npm-cache npm_config_fund=false npm_config_update_notifier=false
echo "Fetching npm 10, and then $package"
cd /tmp/npm-cache
tar -xf "$(npm pack --silent npm@10)"
node package/bin/npm-cli.js install --global --loglevel http -- "$package"
)sh";

// A build shows only the first line of a step that has a here-document.
std::string run_step(std::string_view options, std::string_view label, std::string_view script) {
  return fmt::format("RUN {0}<<'{1}'\n{2}\n{1}\n", options, label, script);
}

std::string dockerfile_for(const Definition& agent, const std::string& base) {
  std::string text = fmt::format("FROM {}\nUSER root\n", base) + run_step("", "ADD_THE_USER", kPrepareImage);
  if (agent.npm) {
    text += run_step("--mount=type=cache,target=/tmp/npm-cache ", "INSTALL_THE_PACKAGE",
                     fmt::format("#!/bin/sh -e\npackage={}{}", shell_quote(*agent.npm), kInstallFromNpm));
  }
  if (agent.install) text += run_step("", "INSTALL_THE_AGENT", "#!/bin/sh -e\n" + *agent.install);
  return text + fmt::format("USER {}\n", kAgentUser);
}

bool is_built_from(const client::Client& client, const std::string& name, const std::string& recipe) {
  try {
    return client.call(api::kGetTemplate(name)).env[kRecipeVariable] == recipe;
  } catch (const Error& error) {
    if (error.code() != Code::template_not_found) throw;
    return false;
  }
}

}  // namespace

std::string build_repository_template(const client::Client& client, const Git& git,
                                      const RepositorySettings& settings, api::BuildTemplate build) {
  std::set<std::string> tracked{"."};
  for (const auto& name : words_of(git.run({"ls-files", "-z", "--recurse-submodules"}), '\0')) {
    for (Path path = name; !path.empty(); path = path.parent_path()) tracked.insert(path);
  }
  const IgnoreFile ignored = read_ignore_file(git.folder(), git.folder() / settings.dockerfile_path);
  const auto filter = [&](const std::string& name) {
    return tracked.contains(Path(name).lexically_normal()) ? ignored.judge(name) : Packing::skip;
  };
  build.name = "repository/" + sha256(git.folder().native()).substr(0, 12);
  build.dockerfile = settings.dockerfile;
  print_notice("building " + quote(settings.dockerfile_path));
  return build_with_progress(client, build,
                             [&](const ByteSink& send) { pack_tar(git.folder() / ".", ".", send, filter); })
      .name;
}

std::string provide_agent_template(const client::Client& client, const Definition& agent,
                                   const std::string& base, api::BuildTemplate build) {
  const api::Template source = client.call(api::kGetTemplate(base));
  std::string name =
      "agent/" + agent.name + (source.name == kBaseTemplate ? "" : ":" + sha256(source.name).substr(0, 12));
  build.name = name;
  build.dockerfile = dockerfile_for(agent, source.name);
  const std::string recipe = sha256(source.digest + build.dockerfile).substr(0, 16);
  if (!build.no_cache && is_built_from(client, name, recipe)) return name;
  build.dockerfile += fmt::format("ENV {}={}\n", kRecipeVariable, recipe);
  print_notice(fmt::format("installing {} in the template {}; later sandboxes start from that at once",
                           agent.name, name));
  try {
    build_with_progress(client, build,
                        [](const ByteSink& send) { TarWriter(send, TarWriter::Format::gnu).finish(); });
  } catch (const Error& error) {
    fail(error.code(),
         "cannot install {}: {}\nThe installer's own words are above. If it could not reach a host, add "
         "--allow HOST, or check this host's "
         "settings for npm.\nNothing was kept, so you can run the same command again",
         agent.name, error.what());
  }
  return name;
}

}  // namespace airlock::cli::agents
