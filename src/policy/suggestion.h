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
  // A rule about git is kept as it is, since one for its requests' paths would allow every ref.
  void add_git_rule(const Rule& rule, bool refused) { whole_rules_[rule.str()] |= refused; }
  // For a secret that has served git or a database. Its bindings stay as they are.
  void keep_secret(const std::string& name) { kept_secrets_.insert(name); }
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
  std::map<std::string, bool> whole_rules_;  // For tunnels and git, with whether each was refused.
  std::set<std::string> kept_secrets_;
  std::set<std::string> looked_up_;
  std::set<std::string> reached_;
};

}  // namespace airlock::policy
