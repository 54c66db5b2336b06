#include "service/secrets/git_settings.h"

#include <set>

#include "base/text.h"
#include "net/url.h"

namespace airlock::service {
namespace {

// Every command gets the variable, so it has to stay small.
constexpr size_t kMostUrlsOfSecret = 8;

bool has_tunnel_for_ssh(const policy::Policy& policy, const std::string& host) {
  const policy::Destination ssh{
      .protocol = policy::Protocol::tcp, .host = policy::HostName::parse(host), .port = 22};
  return !policy::Rulebook{.policy = policy}.judge(ssh).is_denied();
}

}  // namespace

std::vector<std::string> git_urls_of(const policy::Rules& rules) {
  std::vector<std::string> urls;
  for (const auto& rule : rules) {
    const auto host = rule.exact_host();
    if (!host || rule.protocol() != policy::Protocol::http || rule.port() == 80 ||
        urls.size() >= kMostUrlsOfSecret)
      continue;
    const std::string port = rule.matches_port(443) ? "" : fmt::format(":{}", rule.port().value_or(443));
    // Git matches the repository's URL, and not that of each request.
    const std::string path = rule.literal_path();
    const size_t end = std::min(path.find("/info/refs"), path.find("/git-"));
    const std::string url =
        "https://" + host->str() + port +
        path.substr(0, path.ends_with("-pack") || path.ends_with("/refs") ? end : path.size());
    if (url.size() > 256 || std::ranges::count(urls, url) > 0) continue;
    urls.push_back(url);
    // A rule about git is meant for both spellings.
    if (rule.is_git() && !path.empty() && !path.ends_with(".git")) urls.push_back(url + ".git");
  }
  return urls;
}

StringMap git_environment(const SandboxRecord& sandbox) {
  // Git takes the first helper that answers. In this order, a repository's own token comes before its host's.
  std::map<std::string, std::string, std::greater<>> placeholders;
  for (const auto& binding : sandbox.bindings) {
    for (const auto& url : binding.git_urls) placeholders.emplace(url, binding.placeholder);
  }
  std::vector<std::string> settings;
  std::set<std::string> hosts;
  for (const auto& [url, placeholder] : placeholders) {
    // Git adds an argument, which ":" ignores.
    settings.push_back(fmt::format(
        "'credential.{}.helper=!echo username=x-access-token; echo password={}; :'", url, placeholder));
    const Url parts = Url::parse(url).value();
    if (has_tunnel_for_ssh(sandbox.policy, parts.host) || !hosts.insert(parts.host).second) continue;
    settings.push_back(
        fmt::format("'url.https://{0}/.insteadOf=git@{1}:' 'url.https://{0}/.insteadOf=ssh://git@{1}/'",
                    parts.host_and_port(), parts.host));
  }
  if (settings.empty()) return {};
  // This is how git passes its option -c on to the programs that it starts.
  return {{"GIT_CONFIG_PARAMETERS", join(settings, " ")}};
}

}  // namespace airlock::service
