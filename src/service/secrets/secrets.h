// Secrets and their bindings. This is the only code in the daemon that opens a value.
// Its calls block.
#pragma once

#include "model/actor.h"
#include "policy/protocols/token_minting.h"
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
  std::optional<policy::SecretKind> kind;  // If absent, it stays.
  std::optional<StringMap> labels;         // If absent, they stay.
  bool for_header_rules = false;           // It needs no rules then.
  bool must_be_new = false;
};

using policy::BindingSpec;

// In a slot of their own choosing, someone could have a host store the value where they can read it. So only
// those who may store secrets can add to the slots that one has. Throws `forbidden`.
void require_known_slots(const Actor& actor, const SecretRecord& secret, const policy::Slots& slots);

class Secrets {
 public:
  Secrets(store::Catalog& catalog, const store::Vault& vault) : catalog_(catalog), vault_(vault) {}

  // The record that `spec` makes of the stored one, as yet without a value. Throws invalid_request.
  SecretRecord draft(const std::string& project, const std::string& name, const SecretSpec& spec);
  // A secret whose tokens are minted is saved with its first one.
  SecretRecord save(SecretRecord secret, const policy::StoredCredential& value,
                    const std::optional<policy::TokenReply>& token = {});
  // Empty unless the value has a refresh token.
  std::string digest_of_login(const policy::StoredCredential& value) const;
  // For a login that is given a second time. Its refresh token may be spent, and using that again could
  // revoke the login. So this saves the new settings with the stored tokens. It is empty for any other value.
  std::optional<SecretRecord> save_if_same_login(SecretRecord secret, policy::StoredCredential value);
  policy::StoredCredential open(const SecretRecord& secret) const;
  // These two change only the record.
  void seal_value(SecretRecord& secret, const policy::StoredCredential& value) const;
  void seal_token(SecretRecord& secret, const policy::TokenReply& reply) const;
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
  bool save_renewed(SecretRecord& secret, const std::optional<policy::StoredCredential>& value);

 private:
  friend class HeaderRules;
  // With its name, value, expiry and kind, and nothing of a binding.
  policy::Credential for_gateway(const SecretRecord& secret) const;
  void set_value(SecretRecord& secret, const policy::StoredCredential& value) const;

  store::Catalog& catalog_;
  const store::Vault& vault_;
};

}  // namespace airlock::service
