#include "service/egress/presets.h"

#include "base/os/process.h"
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

struct Place {
  std::string site;  // Scheme, host and port.
  std::string path;
};

// Without a user and password, which must not reach the guest. Empty unless it is on the web.
std::optional<Place> place_of(std::string_view url) {
  const size_t start = url.find("://");
  const std::string scheme = to_lower(url.substr(0, start));
  if (start == std::string_view::npos || (scheme != "http" && scheme != "https")) return std::nullopt;
  std::string_view rest = url.substr(start + 3);
  rest = rest.substr(0, rest.find_first_of("?#"));
  rest.remove_prefix(rest.substr(0, rest.find('/')).rfind('@') + 1);
  const size_t slash = std::min(rest.find('/'), rest.size());
  return Place{fmt::format("{}://{}", scheme, rest.substr(0, slash)), std::string(rest.substr(slash))};
}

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

}  // namespace

std::string_view registry_probe() { return kProbe; }

Preset preset_from(std::string_view name, std::string_view lines) {
  Preset preset{std::string(name)};
  for (const auto line : split(lines, '\n')) {
    const auto words = split(line, ' ');
    const auto place = words.size() == 3 && words[0] == name.substr(1) ? place_of(words[2]) : std::nullopt;
    // An address could only be allowed as a tunnel, which would not be download-only.
    if (!place || policy::Rule::parse(place->site).is_range()) continue;
    // An index may link to files anywhere on its host. An apt repository keeps to its folder.
    const std::string folder =
        words[0] == "apt" ? place->path + (place->path.ends_with('/') ? "**" : "/**") : "";
    const auto rule = policy::Rule::parse("GET,HEAD " + place->site + folder);
    policy::add_rules(preset.rules, {rule});
    add_setting(preset.env, words[0], words[1], place->site + place->path);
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
