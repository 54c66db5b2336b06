#include "policy/rule.h"

#include <algorithm>

#include "base/error.h"
#include "base/sockets.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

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

// Removes a URL's scheme from `text`, and returns the port that it implies.
std::optional<uint16_t> take_scheme(std::string_view& text) {
  const size_t end = text.find("://");
  if (end == std::string_view::npos || text.find('/') < end) return std::nullopt;
  const std::string scheme = to_lower(text.substr(0, end));
  if (scheme != "http" && scheme != "https") bad_rule("only HTTP and HTTPS can be allowed");
  text.remove_prefix(end + 3);
  return scheme == "https" ? 443 : 80;
}

}  // namespace

Rule Rule::parse(std::string_view text) {
  try {
    return parse_trimmed(trim(without_bom(text)));
  } catch (const Error& error) {
    fail(Code::invalid_request, "bad rule {}: {}. A rule is [METHODS ]HOST[:PORT][/PATH]", quote(text),
         error.what());
  }
}

Rule Rule::parse_trimmed(std::string_view text) {
  const size_t space = text.find_last_of(" \t");
  auto methods = parse_methods(space == std::string_view::npos ? "" : trim(text.substr(0, space)));
  text.remove_prefix(space + 1);
  const auto scheme_port = take_scheme(text);
  const size_t slash = std::min(text.find('/'), text.size());

  auto authority = split_host_port(text.substr(0, slash));
  if (!authority || authority->port == 0) bad_rule("the port must be a number from 1 to 65535");
  const bool subdomains = authority->host.starts_with("*.");
  if (subdomains) authority->host.erase(0, 2);
  if (authority->host.find('*') != std::string::npos)
    bad_rule("a host's '*' can only come first, as in *.example.com");

  Rule rule(HostName::parse(authority->host));
  rule.methods_ = std::move(methods);
  rule.subdomains_ = subdomains;
  rule.port_ = authority->port ? authority->port : scheme_port;
  // A browser's address bar adds the lone slash.
  if (text.size() > slash + 1) rule.parse_path(text.substr(slash));
  return rule;
}

void Rule::parse_path(std::string_view text) {
  if (text.find('?') != std::string_view::npos) bad_rule("rules ignore the query, so leave it out");
  path_ = RequestPath::parse(text).segments();
  any_suffix_ = !path_.empty() && path_.back() == "**";
  if (any_suffix_) path_.pop_back();
  split_path_ = split_again(path_);
  if (path_.empty() && !any_suffix_) bad_rule("the path is empty");
  for (const auto& segment : path_) {
    if (segment.empty()) bad_rule("the path has an empty segment");
    if (segment != "*" && segment.find('*') != std::string::npos) {
      bad_rule("in a path, '*' stands for one whole segment, and '**' can only come last");
    }
  }
}

std::string Rule::str() const {
  std::string text = methods_.empty() ? "" : join(methods_, ",") + " ";
  text += (subdomains_ ? "*." : "") + host_.str();
  if (port_) text += fmt::format(":{}", *port_);
  for (const auto& segment : path_)
    text += "/" + (is_word(segment, "*-._~@:+,=") ? segment : percent_encode(segment));
  return any_suffix_ && !path_.empty() ? text + "/**" : text;
}

bool Rule::matches_name(const HostName& name) const {
  return subdomains_ ? name.is_below(host_) : name == host_;
}

bool Rule::matches_port(uint16_t port) const { return port_ ? port == *port_ : port == 80 || port == 443; }

bool Rule::matches_method(const std::string& method) const {
  return methods_.empty() || std::ranges::binary_search(methods_, method);
}

bool Rule::matches_path(const Segments& segments, const Segments& split_segments) const {
  const auto fits = [&](const Segments& patterns, const Segments& actual) {
    if (any_suffix_ ? actual.size() < patterns.size() : actual.size() != patterns.size()) return false;
    return std::equal(patterns.begin(), patterns.end(), actual.begin(),
                      [](const auto& pattern, const auto& segment) {
                        return pattern == "*" ? !segment.empty() : pattern == segment;
                      });
  };
  return fits(path_, segments) && fits(split_path_, split_segments);
}

bool Rule::matches(const Request& request) const {
  return matches_name(request.host) && matches_port(request.port) && matches_method(request.method) &&
         matches_path(request.path.segments(), request.path.split_segments());
}

bool Rule::covers(const Rule& other) const {
  const bool hosts = other.subdomains_ ? subdomains_ && (other.host_ == host_ || other.host_.is_below(host_))
                                       : matches_name(other.host_);
  const bool ports = other.port_ ? matches_port(*other.port_) : !port_;
  const bool methods =
      methods_.empty() || (!other.methods_.empty() && std::ranges::includes(methods_, other.methods_));
  const bool paths = (any_suffix_ || !other.any_suffix_) && matches_path(other.path_, other.split_path_);
  return hosts && ports && methods && paths;
}

}  // namespace airlock::policy
