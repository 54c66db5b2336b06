// One rule: `[METHODS ]HOST[:PORT][/PATH]`, `tls://HOST[:PORT]`, `tcp://HOST:PORT` or `CIDR[:PORT]`.
// The methods GIT-FETCH, GIT-PUSH and GIT-DELETE make it a rule about git. Its path is then a repository's,
// and may be followed by `#REFS`.
//
// A rule has two readings, and a doubt counts against the guest in both: it grants only what it surely
// matches, and it restricts all that it might.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policy/request.h"

namespace airlock::policy {

class Rule {
 public:
  // Also reads a rule typed as a URL or in capitals. Throws invalid_request.
  static Rule parse(std::string_view text);
  // The rule for all of one destination.
  static Rule for_all_of(const Destination& destination);
  // The rule for one method and path there. Empty if no rule can say that, as with a '*' in the path.
  static std::optional<Rule> for_only(const Request& request);
  // The rule for a fetch from the request's repository, or for the push of its one ref. Empty if no rule
  // about git can say that.
  static std::optional<Rule> for_git(const Request& request);

  // The canonical form, which parses to an equal rule.
  std::string str() const;

  // With no request, these ask about a connection: whether it grants any use of one, or restricts every use.
  bool grants(const Destination& destination, const Request* request = nullptr) const;
  bool restricts(const Destination& destination, const Request* request = nullptr) const;
  bool matches(const Request& request) const { return grants(request.destination(), &request); }

  bool matches_name(const HostName& name) const;
  bool matches_port(uint16_t port) const;
  bool restricts_port(uint16_t port) const;
  // Whether all that this rule grants is granted by `wider` too. Only an equal rule covers a tunnel's.
  bool is_covered_by(std::span<const Rule> wider) const;
  bool covers(const Rule& other) const { return other.is_covered_by({this, 1}); }
  // Whether there is a destination that both grant.
  bool overlaps(const Rule& other) const;

  Protocol protocol() const { return protocol_; }
  bool is_range() const { return range_.has_value(); }
  bool is_git() const { return !methods_.empty() && methods_.front().starts_with("GIT-"); }
  bool is_any_host() const { return !host_ && !range_; }
  // Whether it is for localhost or a loopback address, whose traffic never leaves a guest.
  bool is_for_loopback() const;
  // Throws invalid_request if so.
  void require_outside_guest() const;
  // Its host, unless it has a wildcard or a range.
  std::optional<HostName> exact_host() const { return subdomains_ ? std::nullopt : host_; }
  // Its path up to the first wildcard, such as "/acme/app.git". Empty if it is for a whole host.
  std::string literal_path() const;
  // Empty unless it names one.
  std::optional<uint16_t> port() const { return port_; }

  bool operator==(const Rule&) const = default;

 private:
  Rule() = default;
  void parse_parts(std::string_view text);
  bool parse_range(std::string_view text);
  void parse_host(std::string_view text);
  void parse_port(std::string_view text);
  void parse_path(std::string_view text);
  bool has_method(std::string_view method) const;
  bool fits(const Segments& patterns, const Segments& segments) const;
  bool covers_hosts_of(const Rule& other) const;
  bool covers_with_path(const Rule& other, const Segments& path) const;

  // These are in rule_git.cpp.
  std::string_view take_ref_pattern(std::string_view text);
  void validate_git() const;
  std::string ref_pattern_text() const;
  std::vector<Segments> path_spellings() const;
  bool fits_repository(const Segments& repository) const;
  bool grants_git(const GitRequest& git) const;
  bool restricts_git(const GitRequest& git) const;
  bool covers_git(const Rule& other, const Segments& repository) const;

  Protocol protocol_ = Protocol::http;
  std::vector<std::string> methods_;  // Empty for any.
  std::optional<HostName> host_;
  bool subdomains_ = false;
  std::optional<Cidr> range_;
  std::optional<uint16_t> port_;  // Empty for 80 and 443.
  bool any_port_ = false;
  Segments path_;  // "*" stands for any one segment.
  Segments split_path_;
  Segments loose_path_;
  bool any_suffix_ = true;
  std::string ref_pattern_;  // A ref's full name, with at most one '*'. Empty for every ref.
};

using Rules = std::vector<Rule>;

// Each ref of a push may match another of the rules.
bool any_matches(const Rules& rules, const Request& request);
bool any_covers(const Rules& rules, const Rule& rule);
// Throws invalid_request for more than a policy can have.
void require_few_rules(size_t count);
// Adds those that are not there yet.
void add_rules(Rules& rules, const Rules& more);
std::string describe(const Rules& rules);

}  // namespace airlock::policy
