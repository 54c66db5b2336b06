// Secrets and their bindings. With header_rules.h, this is the only code in the daemon that opens a value.
// Its calls block.
#pragma once

#include "model/actor.h"
#include "store/catalog/catalog.h"
#include "store/vault.h"

namespace airlock::service {

// With rules, it replaces all that the secret had. Without, what is absent stays as it is.
struct SecretSpec {
  std::string value;
  std::optional<policy::Rules> rules;
  std::optional<std::vector<std::string>> headers;
  std::optional<std::vector<std::string>> query;
  std::optional<std::string> inject;
  std::optional<bool> allow_other_credentials;

  // In place of a value.
  std::optional<std::string> file;
  std::vector<std::string> command;
  std::optional<int64_t> ttl_ms;
  std::optional<StringMap> labels;  // If absent, they stay.
  bool for_header_rules = false;    // It needs no rules then.
  bool must_be_new = false;
};

using policy::BindingSpec;

// Throws invalid_request, without repeating the value.
void validate_secret_value(std::string_view value);

// In a slot of their own choosing, someone could have a host store the value where they can read it. So only
// those who may store secrets can add to the slots that one has. Throws `forbidden`.
void require_known_slots(const Actor& actor, const SecretRecord& secret, const policy::Slots& slots);

class Secrets {
 public:
  Secrets(store::Catalog& catalog, const store::Vault& vault) : catalog_(catalog), vault_(vault) {}

  // The record that `spec` makes of the stored one, as yet without a value. Throws invalid_request.
  SecretRecord draft(const std::string& project, const std::string& name, const SecretSpec& spec);
  SecretRecord save(SecretRecord secret, std::string_view value);
  bool has_value(const SecretRecord& secret, std::string_view value) const {
    return value_of(secret) == value;
  }
  void remove(const std::string& project, const std::string& name);

  // Makes the placeholders. Throws if a secret is missing, or a binding would widen where it may go.
  std::vector<SecretBinding> bind(const Actor& actor, const std::vector<BindingSpec>& specs);
  // What the bindings grant as the secrets stand now. One whose secret has gone or moved grants nothing.
  std::vector<policy::Credential> credentials(const std::string& project,
                                              const std::vector<SecretBinding>& bindings);

  // Throws secret_not_found.
  SecretRecord find(const std::string& project, const std::string& name) const;
  std::optional<SecretRecord> find_if_present(const std::string& project, const std::string& name) const {
    return catalog_.find_secret(project, name);
  }
  Page<SecretRecord> list(const std::string& project, PageRequest page) const {
    return catalog_.list_secrets(project, page);
  }
  std::vector<SecretRecord> all() const { return catalog_.all_secrets(); }
  // With no value, it keeps the one that it had. Returns false if the secret has since been removed or set
  // anew.
  bool save_renewed(SecretRecord& secret, const std::optional<std::string>& value);

 private:
  friend class HeaderRules;
  std::string value_of(const SecretRecord& secret) const;
  void set_value(SecretRecord& secret, std::string_view value) const;

  store::Catalog& catalog_;
  const store::Vault& vault_;
};

}  // namespace airlock::service
