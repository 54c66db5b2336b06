#include "service/egress/presets.h"

#include "base/os/process.h"
#include "net/url.h"
#include "service/egress/mirror_list.h"

namespace airlock::service {
namespace {

// It leaves the working directory first, where a project may have settings of its own.
constexpr std::string_view kProbe = R"probe(cd /
for tool; do case $tool in
apt) ! command -v apt-get >/dev/null ||
  apt-get indextargets --no-release-info --format 'apt source $(REPO_URI)' 'Created-By: Packages' | sort -u ;;
pip) ! python3 -c 'import pip' 2>/dev/null || python3 -c '
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("install").parse_args([])
for role, urls in ("index", [options.index_url]), ("extra", options.extra_index_urls), ("links", options.find_links):
    for url in urls:
        print("pip", role, url)
        if url.rstrip("/") == PyPI.simple_url:
            print("pip files https://" + PyPI.file_storage_domain)' ;;
npm) ! command -v npm >/dev/null || npm config list --json | node -e '
for (const [key, url] of Object.entries(JSON.parse(require("fs").readFileSync(0))))
  if (/^(@[^:]+:)?registry$/.test(key)) console.log("npm", key, url)' ;;
esac; done)probe";

void append_word(std::string& words, const std::string& word) { words += (words.empty() ? "" : " ") + word; }

void add_setting(StringMap& env, std::string_view tool, std::string_view role, const std::string& url) {
  if (tool == "npm") {
    env[fmt::format("npm_config_{}", role)] = url;
    // That is a POST, which would be refused.
    env["npm_config_audit"] = "false";
  } else if (role == "index") {
    env["PIP_INDEX_URL"] = env["UV_DEFAULT_INDEX"] = url;
  } else if (role == "extra") {
    append_word(env["PIP_EXTRA_INDEX_URL"], url);
    append_word(env["UV_INDEX"], url);
  } else if (role == "links") {
    append_word(env["PIP_FIND_LINKS"], url);
  }
}

}  // namespace

std::string_view registry_probe() { return kProbe; }

std::string probe_host(const std::string& tool) {
  constexpr std::string_view kAptSource = "apt source ";
  std::string lines = run_tool({"timeout", "60", "sh", "-c", std::string(kProbe), "sh", tool});
  if (tool != "apt") return lines;
  std::string expanded;
  for (const auto line : split(lines, '\n')) {
    if (!line.starts_with(kAptSource)) continue;
    for (const auto& mirror : web_mirrors_of(line.substr(kAptSource.size())))
      expanded.append(kAptSource).append(mirror).append("\n");
  }
  return expanded;
}

Preset preset_from(std::string_view name, std::string_view lines) {
  Preset preset{std::string(name)};
  for (const auto line : split(lines, '\n')) {
    const auto words = split(line, ' ');
    const auto url = words.size() == 3 && words[0] == name.substr(1) ? Url::parse(words[2]) : std::nullopt;
    if (!url || !url->is_web()) continue;
    // Without the user and password, which must not reach the guest.
    const std::string site = url->scheme + "://" + url->host_and_port();
    // An address could only be allowed as a tunnel, which would not be download-only.
    if (policy::Rule::parse(site).is_range()) continue;
    // An index may link to files anywhere on its host. An apt repository keeps to its folder.
    const std::string folder = words[0] == "apt" ? url->path + (url->path.ends_with('/') ? "**" : "/**") : "";
    const auto rule = policy::Rule::parse(fmt::format("GET,HEAD {}{}", site, folder));
    policy::add_rules(preset.rules, {rule});
    add_setting(preset.env, words[0], words[1], site + url->path);
  }
  return preset;
}

Preset Presets::get(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  try {
    if (!host_lines_.contains(name)) host_lines_[name] = probe_host(name.substr(1));
    std::string lines = host_lines_.at(name);
    const auto base = catalog_.find_template(kDefaultProject, kBaseTemplate);
    if (base && (lines.empty() || name == "@apt")) lines += base->registries;
    Preset preset = preset_from(name, lines);
    if (preset.rules.empty())
      fail(Code::invalid_request,
           "the settings give no HTTP server by name; to reach a server by its IP address, use --allow "
           "ADDRESS:PORT");
    return preset;
  } catch (const Error& error) {
    fail(Code::invalid_request, "cannot make the preset {} from this host's settings for {}: {}", name,
         name.substr(1), error.what());
  }
}

}  // namespace airlock::service
