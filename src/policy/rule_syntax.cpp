// How a rule is made from text.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "policy/rule.h"

namespace airlock::policy {
namespace {

// Of the canonical form, which is what is stored and has to parse again.
constexpr size_t kMaxRuleBytes = 4096;

[[noreturn]] void bad_rule(std::string_view why) { throw Error(Code::invalid_request, std::string(why)); }

std::vector<std::string> parse_methods(std::string_view text) {
  std::vector<std::string> methods;
  if (text.empty()) return methods;
  for (const auto part : split(text, ',')) {
    const std::string method = to_upper(trim(part));
    if (method.empty() || !is_word(method, "-")) {
      bad_rule(quote(part) + " is not an HTTP method; give one rule at a time");
    }
    methods.push_back(method);
  }
  std::ranges::sort(methods);
  methods.erase(std::unique(methods.begin(), methods.end()), methods.end());
  return methods;
}

// Removes a URL's scheme from `text`, and returns it in lower case.
std::string take_scheme(std::string_view& text) {
  const size_t end = text.find("://");
  if (end == std::string_view::npos || text.find('/') < end) return "";
  std::string scheme = to_lower(text.substr(0, end));
  text.remove_prefix(end + 3);
  if (scheme == "ws" || scheme == "wss") return scheme == "ws" ? "http" : "https";
  if (scheme != "http" && scheme != "https" && scheme != "tls" && scheme != "tcp")
    bad_rule("the schemes are http, https, tls and tcp");
  return scheme;
}

}  // namespace

Rule Rule::parse(std::string_view text) {
  Rule rule;
  try {
    rule.parse_parts(trim(without_bom(text)));
    if (rule.str().size() > kMaxRuleBytes) bad_rule("it is too long");
  } catch (const Error& error) {
    fail(Code::invalid_request,
         "bad rule {}: {}. A rule is [METHODS ]HOST[:PORT][/PATH], GIT-FETCH HOST/REPOSITORY, "
         "GIT-PUSH HOST/REPOSITORY[#REFS], tls://HOST[:PORT], tcp://HOST:PORT or CIDR[:PORT]",
         quote(text), error.what());
  }
  return rule;
}

Rule Rule::for_all_of(const Destination& destination) {
  Rule rule;
  rule.protocol_ = destination.protocol;
  rule.host_ = destination.host;
  if (!destination.host) rule.range_ = Cidr::parse(destination.host_text());
  if (destination.protocol != Protocol::http || !rule.matches_port(destination.port))
    rule.port_ = destination.port;
  return rule;
}

std::optional<Rule> Rule::for_only(const Request& request) {
  const auto is_literal = [](const std::string& segment) {
    return !segment.empty() && segment.find('*') == std::string::npos;
  };
  if (!is_word(request.method, "-") || !std::ranges::all_of(request.path.segments(), is_literal))
    return std::nullopt;
  Rule rule = for_all_of(request.destination());
  rule.methods_ = {request.method};
  rule.parse_path(request.path.str());
  return rule.str().size() <= kMaxRuleBytes ? std::optional(rule) : std::nullopt;
}

void Rule::parse_parts(std::string_view text) {
  const size_t space = text.find_last_of(" \t");
  methods_ = parse_methods(space == std::string_view::npos ? "" : trim(text.substr(0, space)));
  text.remove_prefix(space + 1);
  if (is_git()) text = take_ref_pattern(text);
  const std::string scheme = take_scheme(text);
  if (scheme == "tls") protocol_ = Protocol::tls;
  if (scheme == "tcp") protocol_ = Protocol::tcp;

  // In a URL, what follows a slash is a path, even if it looks like a prefix length.
  const bool is_url = !scheme.empty() && scheme != "tcp";
  const size_t slash = std::min(text.find('/'), text.size());
  if (!parse_range(is_url ? text.substr(0, slash) : text)) parse_host(text.substr(0, slash));
  // A browser's address bar adds the lone slash.
  if ((is_url || !range_) && text.size() > slash + 1) parse_path(text.substr(slash));

  if (is_url && !port_ && !any_port_) port_ = scheme == "http" ? 80 : 443;
  if (protocol_ == Protocol::tcp && !range_ && !port_ && !any_port_) bad_rule("tcp:// needs a port");
  if (protocol_ != Protocol::http && (!methods_.empty() || !path_.empty() || !any_suffix_))
    bad_rule("it makes a tunnel, in which methods and paths cannot be seen");
  validate_git();
}

bool Rule::parse_range(std::string_view text) {
  const size_t slash = text.find('/');
  const bool v6 = std::ranges::count(text.substr(0, slash), ':') > 1;
  if (!Address::try_parse(text.substr(0, v6 ? slash : text.find_first_of("/:")))) return false;
  const size_t colon = text.find(':', v6 ? slash : 0);
  range_ = Cidr::parse(text.substr(0, colon));
  protocol_ = Protocol::tcp;
  if (colon != std::string_view::npos) parse_port(text.substr(colon + 1));
  return true;
}

void Rule::parse_host(std::string_view text) {
  auto [name, port] = cut(text, ':');
  if (port) parse_port(*port);
  if (name == "*") return;
  subdomains_ = name.starts_with("*.");
  if (subdomains_) name.remove_prefix(2);
  if (name.find('*') != std::string_view::npos)
    bad_rule("a host's '*' can only come first, as in *.example.com");
  host_ = HostName::parse(name);
}

void Rule::parse_port(std::string_view text) {
  any_port_ = text == "*";
  port_ = parse_integer<uint16_t>(text);
  if (!any_port_ && port_.value_or(0) == 0) bad_rule("the port must be a number from 1 to 65535, or *");
}

void Rule::parse_path(std::string_view text) {
  if (text.find('?') != std::string_view::npos) bad_rule("rules ignore the query, so leave it out");
  path_ = RequestPath::parse(text).segments();
  any_suffix_ = !path_.empty() && path_.back() == "**";
  if (any_suffix_) path_.pop_back();
  split_path_ = split_again(path_);
  loose_path_ = loosen(path_);
  for (const auto& segment : path_) {
    if (segment.empty()) bad_rule("the path has an empty segment");
    if (segment != "*" && segment.find('*') != std::string::npos) {
      bad_rule("in a path, '*' stands for one whole segment, and '**' can only come last");
    }
  }
}

}  // namespace airlock::policy
