// Secrets and their bindings. This is the only code in the daemon that sees a value. Its calls block.
#pragma once

#include "store/catalog.h"

namespace airlock::sandbox {

struct SecretSpec {
  std::string value;
  policy::Rules rules;
  std::vector<std::string> headers;
  std::vector<std::string> query;
};
BOOST_DESCRIBE_STRUCT(SecretSpec, (), (value, rules, headers, query))

struct BindingSpec {
  std::string name;
  std::optional<std::string> env;  // The secret's name if absent.
  policy::Rules rules;
  std::vector<std::string> headers;
  std::vector<std::string> query;
};
BOOST_DESCRIBE_STRUCT(BindingSpec, (), (name, env, rules, headers, query))

class Secrets {
 public:
  Secrets(store::Catalog& catalog, const store::Vault& vault) : catalog_(catalog), vault_(vault) {}

  store::SecretRecord set(const std::string& project, const std::string& name, const SecretSpec& spec);
  void remove(const std::string& project, const std::string& name);

  // Makes the placeholders. Throws if a secret is missing, or a binding would widen where it may go.
  std::vector<store::Binding> bind(const std::string& project, const std::vector<BindingSpec>& specs);
  // What the bindings grant as the secrets stand now. One whose secret has gone or moved grants nothing.
  std::vector<policy::Credential> credentials(const std::string& project,
                                              const std::vector<store::Binding>& bindings);

 private:
  std::string value_of(const store::SecretRecord& secret) const;

  store::Catalog& catalog_;
  const store::Vault& vault_;
};

}  // namespace airlock::sandbox
