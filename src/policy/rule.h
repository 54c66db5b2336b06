// One rule: `[METHODS ]HOST[:PORT][/PATH]`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "policy/request.h"

namespace airlock::policy {

class Rule {
 public:
  // Also reads a rule typed as a URL or in capitals. Throws invalid_request.
  static Rule parse(std::string_view text);
  // The canonical form, which parses to an equal rule.
  std::string str() const;

  bool matches_name(const HostName& name) const;
  bool matches_port(uint16_t port) const;
  bool matches(const Request& request) const;
  // Whether every request that `other` matches is matched by this rule too.
  bool covers(const Rule& other) const;

  bool operator==(const Rule&) const = default;

 private:
  explicit Rule(HostName host) : host_(std::move(host)) {}
  static Rule parse_trimmed(std::string_view text);
  void parse_path(std::string_view text);
  bool matches_method(const std::string& method) const;
  bool matches_path(const Segments& segments, const Segments& split_segments) const;

  std::vector<std::string> methods_;  // Empty for any.
  HostName host_;
  bool subdomains_ = false;
  std::optional<uint16_t> port_;  // Empty for 80 and 443.
  Segments path_;                 // "*" stands for any one segment.
  Segments split_path_;
  bool any_suffix_ = true;
};

using Rules = std::vector<Rule>;

}  // namespace airlock::policy
