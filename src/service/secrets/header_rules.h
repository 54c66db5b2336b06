// Headers that the gateway sets on a sandbox's HTTPS requests to a host. Their text is sealed, since it may
// itself be a key, and may take in stored secrets. They grant no access. All of this blocks.
#pragma once

#include "service/secrets/secrets.h"

namespace airlock::service {

// A header's value is these, joined. Each has its text, or else the name of a secret.
struct HeaderPart {
  std::string text;
  std::string secret;
};
BOOST_DESCRIBE_STRUCT(HeaderPart, (), (text, secret))

struct HeaderRuleSpec {
  policy::Rule rule;
  std::string header;
  std::vector<HeaderPart> parts;
};

class HeaderRules {
 public:
  HeaderRules(store::Catalog& catalog, const store::Vault& vault, const Secrets& secrets)
      : catalog_(catalog), vault_(vault), secrets_(secrets) {}

  // Throws if a secret is missing, or was stored for other places. Only those who may store secrets can say
  // where one goes that was stored for none.
  HeaderRule make(const Actor& actor, const HeaderRuleSpec& spec) const;
  // As the secrets stand now. A rule whose secret has gone or moved sets nothing.
  std::vector<policy::Credential> credentials(const std::string& project,
                                              const std::vector<HeaderRule>& rules) const;

 private:
  store::Catalog& catalog_;
  const store::Vault& vault_;
  const Secrets& secrets_;
};

}  // namespace airlock::service
