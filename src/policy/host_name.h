// A DNS name in its one canonical form. It is parsed once, and this value is both judged and dialled.
#pragma once

#include <string>
#include <string_view>

namespace airlock::policy {

class HostName {
 public:
  // Lower-cases, converts to IDNA's ASCII form and drops a trailing dot. Throws invalid_request for anything
  // that is not a name, which includes every spelling of an IP address.
  static HostName parse(std::string_view text);

  const std::string& str() const { return name_; }
  // True at any depth below `parent`, and false for `parent` itself.
  bool is_below(const HostName& parent) const;
  bool operator==(const HostName&) const = default;

 private:
  explicit HostName(std::string name) : name_(std::move(name)) {}
  std::string name_;
};

}  // namespace airlock::policy
