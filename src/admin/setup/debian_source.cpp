#include "admin/setup/debian_source.h"

#include "base/json.h"
#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "service/egress/mirror_list.h"

namespace airlock::admin {
namespace {

std::string valid_mirror(std::string url) {
  if (!is_word(url, "-._~:/%+@[]") || (!url.starts_with("http://") && !url.starts_with("https://")))
    fail(Code::invalid_request, "{} is not a mirror's URL, such as https://HOST/debian", quote(url));
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::vector<std::string> hosts_apt_options() {
  std::vector<std::string> options;
  const std::string settings =
      run_tool({"apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https",
                "Acquire::Check-Valid-Until", "Acquire::Check-Date"});
  for (const auto line : split(settings, '\n')) {
    if (!line.empty()) options.emplace_back(line);
  }
  return options;
}

// The mirrors of the host's own release of Debian, which have the other releases too.
Mirrors hosts_mirrors() {
  Mirrors mirrors;
  const std::string targets = run_tool({"apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                                        "Origin: Debian", "Component: main", "Created-By: Packages",
                                        fmt::format("Architecture: {}", arch::kDebianName)});
  for (const auto line : split(targets, '\n')) {
    const auto [suite, uri] = cut(line, ' ');
    auto& mirror = suite.ends_with("-security") ? mirrors.security : mirrors.main;
    for (auto url : service::web_mirrors_of(uri.value_or(""))) {
      if (url.ends_with('/')) url.pop_back();
      if (!mirror) mirror = url;
    }
  }
  return mirrors;
}

// Through apt, so that the host's settings for a proxy count. Returns why not, if the mirror lacks the suite.
std::optional<std::string> probe(const std::string& mirror, const std::string& suite, const Path& scratch) {
  const auto folder = OwnedFolder::temporary(scratch);
  try {
    run_tool({"/usr/lib/apt/apt-helper", "-o", "Acquire::Retries=0", "-o", "APT::Sandbox::User=root",
              "download-file", fmt::format("{}/dists/{}/Release", mirror, suite), folder.path() / "Release"});
    return std::nullopt;
  } catch (const Error& error) {
    std::string reason = error.what();
    replace_all(reason, R"(\nE: Download Failed)", "");
    return reason.substr(contains(reason, "E: ") ? reason.find("E: ") + 3 : 0);
  }
}

// Mirrors keep the security updates in a folder beside the others, or else in the same.
std::string find_security_mirror(const std::string& main, const Mirrors& given, const Mirrors& hosts,
                                 const Path& scratch) {
  if (given.security) return valid_mirror(*given.security);
  std::vector<std::string> candidates{main + "-security", main};
  if (hosts.security) candidates.insert(given.main ? candidates.end() : candidates.begin(), *hosts.security);
  for (const auto& url : candidates) {
    if (!probe(url, kSuite + std::string("-security"), scratch)) return url;
  }
  fail(Code::unreachable,
       "the mirror lacks {}-security, which has the guests' kernel and their security updates: name one that "
       "has it "
       "with --security-mirror",
       kSuite);
}

}  // namespace

DebianSource DebianSource::choose(const Mirrors& given, const Path& scratch) {
  DebianSource source{.apt_options = hosts_apt_options()};
  const Mirrors hosts = hosts_mirrors();
  if (!given.main && !hosts.main) {
    if (given.security) fail(Code::invalid_request, "on this host, --security-mirror needs --mirror too");
    return source;
  }
  const std::string main = given.main ? valid_mirror(*given.main) : *hosts.main;
  if (const auto problem = probe(main, kSuite, scratch))
    fail(Code::unreachable, "cannot get Debian {} from that mirror; --mirror chooses another. {}", kSuite,
         *problem);
  source.lines = {fmt::format("deb {} {} main", main, kSuite)};
  if (!probe(main, kSuite + std::string("-updates"), scratch))
    source.lines.push_back(fmt::format("deb {} {}-updates main", main, kSuite));
  source.lines.push_back(
      fmt::format("deb {} {}-security main", find_security_mirror(main, given, hosts, scratch), kSuite));
  return source;
}

}  // namespace airlock::admin
