// Turns what a sandbox did into a tight policy, for a person to review.
#pragma once

#include <set>

#include "policy/file.h"

namespace airlock::policy {

class Suggestion {
 public:
  // The policy in force from here on. The last one's presets, denials and questions are kept, and its secrets
  // narrowed.
  void follow(Spec current) { current_ = std::move(current); }
  void add(const Request& request, bool refused, const std::vector<std::string>& secrets);
  void add_tunnel(const Destination& destination, bool refused);
  void add_refused_lookup(const HostName& name);

  // `scopes` has the rules that each secret was stored for, by its name.
  Spec spec(const std::map<std::string, Rules>& scopes, Remarks& remarks) const;
  // The names that were asked for in vain, and never named in a request. They may need a tcp:// rule.
  std::vector<std::string> unexplained_names() const;

  // The paths of one method at one host.
  struct Node {
    std::map<std::string, Node> children;
    bool exact = false;
    bool subtree = false;
    bool refused = false;
  };
  // By host and port, and then by method.
  using Traffic = std::map<std::string, std::map<std::string, Node>>;

 private:
  Spec current_;
  Traffic all_;
  std::map<std::string, Traffic> by_secret_;
  std::map<std::string, bool> tunnels_;  // Whether each was refused.
  std::set<std::string> looked_up_;
  std::set<std::string> reached_;
};

}  // namespace airlock::policy
