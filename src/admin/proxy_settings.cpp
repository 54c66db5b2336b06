#include "admin/proxy_settings.h"

#include "base/os/process.h"
#include "net/url.h"

namespace airlock::admin {
namespace {

std::string setting(const std::optional<std::string>& flag, const std::string& variable) {
  if (flag) return *flag;
  return environment_variable(to_lower(variable).c_str())
      .value_or(environment_variable(variable.c_str()).value_or(""));
}

// As curl reads it: a name stands for those below it too.
policy::Rules parse_bypass(const std::string& list) {
  policy::Rules rules;
  for (std::string_view entry : split(list, ',')) {
    entry = trim(entry);
    if (entry.starts_with("*.")) entry.remove_prefix(1);
    if (entry.starts_with('.')) entry.remove_prefix(1);
    if (entry.empty()) continue;
    try {
      const auto rule = policy::Rule::parse(entry);
      rules.push_back(rule);
      if (rule.exact_host()) rules.push_back(policy::Rule::parse("*." + std::string(entry)));
    } catch (const Error&) {
      // Other programs share the variable, and read more forms.
      report(fmt::format("ignoring {} among the hosts that need no proxy", quote(entry)));
    }
  }
  return rules;
}

}  // namespace

std::optional<wire::Proxy> choose_proxy(const Settings& options) {
  const std::string url = setting(options.proxy, "HTTPS_PROXY");
  if (url.empty() || url == "none") return std::nullopt;
  std::string_view rest = url;
  if (to_lower(rest).starts_with("http://")) rest.remove_prefix(7);
  // The login is cut off first, since a bare "/" or "#" in a password would end a URL's host.
  const size_t at = rest.rfind('@');
  const auto login = percent_decode(at == std::string_view::npos ? "" : rest.substr(0, at));
  const auto place = Url::parse("http://" + std::string(rest.substr(at + 1)));
  // It is not quoted back, since it may hold a password.
  if (!place || !place->is_origin() || !login || contains(rest, "://"))
    fail(Code::invalid_request, "{} must be http://[USER:PASSWORD@]HOST:PORT, or 'none'",
         options.proxy ? "the setting proxy" : "HTTPS_PROXY");
  if (!policy::Address::try_parse(place->host)) policy::HostName::parse(place->host);
  return wire::Proxy{place->host, place->port.value_or(80),
                     login->empty() ? "" : "Basic " + to_base64(*login),
                     parse_bypass(setting(options.no_proxy, "NO_PROXY")), options.proxy_any_host};
}

StringMap proxy_variables(const Settings& options) {
  StringMap variables;
  const auto pass_on = [&](const std::string& name, const std::string& value) {
    variables.insert({{name, value}, {to_lower(name), value}});
  };
  if (options.proxy) pass_on("HTTPS_PROXY", options.proxy == "none" ? "" : *options.proxy);
  if (options.no_proxy) pass_on("NO_PROXY", *options.no_proxy);
  return variables;
}

}  // namespace airlock::admin
