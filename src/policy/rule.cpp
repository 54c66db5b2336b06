#include "policy/rule.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

// A range that is wider than this, such as 0.0.0.0/0, does not name the private addresses in it.
constexpr size_t kShortestNamingPrefix = 7;

bool is_web_port(uint16_t port) { return port == 80 || port == 443; }

}  // namespace

std::string Rule::str() const {
  std::string text = methods_.empty() ? "" : join(methods_, ",") + " ";
  if (protocol_ != Protocol::http && !range_) text += protocol_ == Protocol::tls ? "tls://" : "tcp://";
  if (range_) text += range_->str();
  if (host_) text += (subdomains_ ? "*." : "") + host_->str();
  if (is_any_host()) text += "*";
  if (port_) text += fmt::format(":{}", *port_);
  if (any_port_) text += ":*";
  for (const auto& segment : path_)
    text += "/" + (is_word(segment, "*-._~@:+,=") ? segment : percent_encode(segment));
  if (path_.empty() && !any_suffix_) text += "/.";
  if (!path_.empty() && any_suffix_) text += "/**";
  return text + ref_pattern_text();
}

std::string Rule::literal_path() const {
  std::string text;
  for (const auto& segment : path_) {
    if (segment == "*") break;
    text += "/" + percent_encode(segment);
  }
  return text;
}

bool Rule::matches_name(const HostName& name) const {
  if (!host_) return is_any_host();
  return subdomains_ ? name.is_below(*host_) : name == *host_;
}

bool Rule::matches_port(uint16_t port) const {
  return any_port_ || (port_ ? port == *port_ : is_web_port(port));
}

// One that was typed as an https:// URL is meant for http:// too.
bool Rule::restricts_port(uint16_t port) const {
  return !port_ || port == *port_ || (is_web_port(port) && is_web_port(*port_));
}

bool Rule::has_method(std::string_view method) const {
  return methods_.empty() || std::ranges::count(methods_, method) > 0;
}

bool Rule::fits(const Segments& patterns, const Segments& segments) const {
  if (any_suffix_ ? segments.size() < patterns.size() : segments.size() != patterns.size()) return false;
  return std::equal(patterns.begin(), patterns.end(), segments.begin(),
                    [](const auto& pattern, const auto& segment) {
                      return pattern == "*" ? !segment.empty() : pattern == segment;
                    });
}

bool Rule::grants(const Destination& destination, const Request* request) const {
  if (destination.protocol != protocol_ || !matches_port(destination.port)) return false;
  if (destination.host ? !matches_name(*destination.host)
                       : !range_ || !destination.address || !range_->contains(*destination.address))
    return false;
  if (destination.is_unchecked && is_any_host()) return false;
  if (destination.is_private && (range_ ? range_->prefix_length() < kShortestNamingPrefix : !host_))
    return false;
  if (request != nullptr && is_git()) return request->git && grants_git(*request->git);
  return request == nullptr || (has_method(request->method) && fits(path_, request->path.segments()) &&
                                fits(split_path_, request->path.split_segments()));
}

bool Rule::restricts(const Destination& destination, const Request* request) const {
  const bool place = range_ ? destination.address && range_->contains(*destination.address)
                            : is_any_host() || (destination.host && matches_name(*destination.host));
  // A repository is served over SSH too, at whatever port its URL names.
  const bool is_git_tunnel = is_git() && destination.protocol == Protocol::tcp;
  if (!place || (!is_git_tunnel && !restricts_port(destination.port))) return false;
  if (methods_.empty() && path_.empty() && any_suffix_) return true;
  // What a tunnel carries cannot be seen, so it must not offer a way around the rule.
  if (request == nullptr) {
    const bool serves_the_same =
        is_web_port(destination.port) || matches_port(destination.port) || is_git_tunnel;
    return destination.protocol == Protocol::tls ||
           (destination.protocol == Protocol::tcp && serves_the_same);
  }
  if (is_git()) return request->git && restricts_git(*request->git);
  const bool like_get = request->method == "HEAD" || request->is_websocket();
  const RequestPath& path = request->path;
  return (has_method(request->method) || (like_get && has_method("GET"))) &&
         (fits(path_, path.segments()) || fits(split_path_, path.split_segments()) ||
          fits(loose_path_, path.loose_segments()));
}

bool Rule::covers_hosts_of(const Rule& other) const {
  if (!other.host_) return is_any_host() && other.is_any_host();
  return matches_name(*other.host_) ? !other.subdomains_ || subdomains_ || is_any_host()
                                    : other.subdomains_ && subdomains_ && host_ == other.host_;
}

bool Rule::covers_with_path(const Rule& other, const Segments& path) const {
  const bool ports = any_port_ || (other.port_ ? matches_port(*other.port_) : !port_ && !other.any_port_);
  if (protocol_ != Protocol::http || other.protocol_ != Protocol::http) return *this == other;
  if (!covers_hosts_of(other) || !ports) return false;
  if (is_git() || other.is_git()) return other.is_git() && covers_git(other, path);
  const bool methods =
      methods_.empty() || (!other.methods_.empty() && std::ranges::includes(methods_, other.methods_));
  return methods && (any_suffix_ || !other.any_suffix_) && fits(path_, path) &&
         fits(split_path_, other.split_path_);
}

bool Rule::is_covered_by(std::span<const Rule> wider) const {
  return std::ranges::all_of(path_spellings(), [&](const Segments& path) {
    return std::ranges::any_of(wider, [&](const Rule& rule) { return rule.covers_with_path(*this, path); });
  });
}

bool Rule::overlaps(const Rule& other) const {
  const bool hosts = range_ && other.range_ ? range_->overlaps(*other.range_)
                                            : covers_hosts_of(other) || other.covers_hosts_of(*this);
  const bool ports = port_ ? other.matches_port(*port_) : matches_port(other.port_.value_or(443));
  return protocol_ == other.protocol_ && hosts && ports;
}

bool Rule::is_for_loopback() const {
  static const Cidr kGuestsOwn = Cidr::parse("127.0.0.0/8");
  return host_ ? host_->str() == "localhost" || host_->str().ends_with(".localhost")
               : range_ && range_->prefix_length() >= 8 && kGuestsOwn.overlaps(*range_);
}

void Rule::require_outside_guest() const {
  if (!is_for_loopback()) return;
  fail(Code::invalid_request,
       "the rule '{}' would have no effect: in a sandbox, localhost is the sandbox itself, which needs no "
       "rule. To reach a server on the host, use --host-port PORT",
       str());
}

bool any_matches(const Rules& rules, const Request& request) {
  return holds_for_each_ref(request, [&](const Request& part) {
    return std::ranges::any_of(rules, [&](const Rule& rule) { return rule.matches(part); });
  });
}

bool any_covers(const Rules& rules, const Rule& rule) { return rule.is_covered_by(rules); }

void require_few_rules(size_t count) {
  if (count > 4096) fail(Code::invalid_request, "a policy can have at most 4096 rules");
}

void add_rules(Rules& rules, const Rules& more) {
  // First, since the rest takes quadratic time.
  require_few_rules(more.size());
  for (const Rule& rule : more) {
    if (std::ranges::count(rules, rule) == 0) rules.push_back(rule);
  }
}

std::string describe(const Rules& rules) {
  std::vector<std::string> texts;
  for (const auto& rule : rules) texts.push_back("'" + rule.str() + "'");
  return join(texts, ", ");
}

}  // namespace airlock::policy
