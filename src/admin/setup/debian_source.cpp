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

// By suite, such as "bookworm-security".
StringMap hosts_mirrors() {
  StringMap mirrors;
  const std::string targets = run_tool({"apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                                        "Origin: Debian", "Component: main", "Created-By: Packages",
                                        fmt::format("Architecture: {}", arch::kDebianName)});
  for (const auto line : split(targets, '\n')) {
    const auto [suite, uri] = cut(line, ' ');
    for (const auto& url : service::web_mirrors_of(uri.value_or(""))) mirrors.emplace(suite, url);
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
StringMap suites_at(const std::string& mirror, const std::string& suite, const Path& scratch) {
  if (const auto problem = probe(mirror, suite, scratch))
    fail(Code::unreachable, "cannot get Debian {} from that mirror; --mirror chooses another. {}", suite,
         *problem);
  StringMap mirrors{{suite, mirror}};
  for (const auto& [addition, url] :
       {std::pair("-updates", mirror), {"-security", mirror + "-security"}, {"-security", mirror}}) {
    if (!mirrors.contains(suite + addition) && !probe(url, suite + addition, scratch))
      mirrors[suite + addition] = url;
  }
  return mirrors;
}

}  // namespace

DebianSource DebianSource::choose(const Mirrors& given, const Path& scratch) {
  const std::string release = read_file_if_present("/etc/os-release").value_or("");
  DebianSource source{.suite = contains(release, "VERSION_CODENAME=trixie") ? "trixie" : "bookworm",
                      .apt_options = hosts_apt_options()};
  const std::string security = source.suite + "-security";
  StringMap mirrors = given.main ? suites_at(valid_mirror(*given.main), source.suite, scratch) : StringMap();
  if (given.security) mirrors[security] = valid_mirror(*given.security);
  for (const auto& [suite, url] : hosts_mirrors()) {
    if (!given.main || suite == security) mirrors.emplace(suite, url);
  }
  if (!mirrors.contains(source.suite)) {
    if (given.security) fail(Code::invalid_request, "on this host, --security-mirror needs --mirror too");
    return source;
  }
  if (!mirrors.contains(security) && !given.main) {
    std::string main = mirrors.at(source.suite);
    if (main.ends_with('/')) main.pop_back();
    mirrors.merge(suites_at(main, source.suite, scratch));
  }
  if (!mirrors.contains(security)) {
    fail(Code::unreachable,
         "the mirror lacks {}, which has the guests' kernel and their security updates: name one that has it "
         "with --security-mirror",
         security);
  }
  for (const auto& suite : {source.suite, source.suite + "-updates", security}) {
    if (mirrors.contains(suite))
      source.lines.push_back(fmt::format("deb {} {} main", mirrors.at(suite), suite));
  }
  return source;
}

}  // namespace airlock::admin
