#include "service/secrets/secrets.h"

#include <algorithm>

#include "base/clock.h"
#include "base/digest.h"
#include "base/random.h"
#include "model/validation.h"
#include "service/secrets/git_settings.h"
#include "service/secrets/secret_variables.h"

namespace airlock::service {
namespace {

using policy::SecretKind;

constexpr uint16_t kPostgresPort = 5432;
// For AWS keys from a command that does not say when they expire.
constexpr Duration kUsualKeyLifetime = 1h;

// The rules and the kind are sealed in with the value, so that they cannot be changed without giving the
// value again.
std::string purpose_of(const SecretRecord& secret) {
  return join({secret.kind == SecretKind::token ? "secret" : "secret " + policy::kind_name(secret.kind),
               secret.project, secret.name, policy::describe(secret.rules)},
              "\n");
}

std::string token_purpose_of(const SecretRecord& secret) { return "token of\n" + purpose_of(secret); }

// People write a database's place as HOST or HOST:PORT too.
policy::Rule database_rule(const policy::Rule& rule) {
  const auto host = rule.exact_host();
  const policy::Destination server{
      .protocol = policy::Protocol::tcp, .host = host, .port = rule.port().value_or(kPostgresPort)};
  if (!host || server.is_host_loopback() || !rule.literal_path().empty() || contains(rule.str(), " ") ||
      contains(rule.str(), "*"))
    fail(Code::invalid_request,
         "a secret of the kind postgres cannot be stored for '{}': give its server as HOST:PORT", rule.str());
  return policy::Rule::for_all_of(server);
}

void validate_places(SecretRecord& secret) {
  for (auto& rule : secret.rules) {
    if (secret.kind == SecretKind::postgres) {
      rule = database_rule(rule);
    } else if (rule.protocol() != policy::Protocol::http || rule.is_any_host() || rule.port() == 80) {
      fail(Code::invalid_request,
           "a secret cannot be stored for '{}': it goes only to named hosts, over HTTPS{}", rule.str(),
           rule.protocol() == policy::Protocol::tcp ? "; for a database's login, give --kind postgres" : "");
    }
  }
}

void validate_slots(SecretKind kind, const policy::Slots& slots) {
  slots.validate();
  const policy::Slots possible{.allow_other_credentials =
                                   slots.allow_other_credentials && kind == SecretKind::aws};
  if ((kind == SecretKind::aws || kind == SecretKind::postgres) && slots != possible)
    fail(Code::invalid_request,
         "a secret of the kind {} is never sent in a header or a query, so it takes no settings for those",
         policy::kind_name(kind));
}

std::optional<SecretSource> source_in(const SecretSpec& spec, SecretKind kind) {
  const bool has_command = !spec.command.empty();
  if (policy::is_minted(kind) && (spec.file || has_command))
    fail(Code::invalid_request,
         "the daemon renews a secret of the kind {} by itself, so give its value once, on standard input",
         policy::kind_name(kind));
  if (has_command ? !spec.ttl_ms && kind != SecretKind::aws : spec.ttl_ms.has_value())
    throw Error(Code::invalid_request,
                has_command ? "a secret that comes from a command needs to know how long each value lasts: "
                              "give --ttl, such as --ttl 50m, or 'ttl_ms' over REST"
                            : "--ttl, or 'ttl_ms' over REST, is only for a secret that comes from a command");
  if (!spec.file && !has_command) return std::nullopt;
  if (!spec.value.empty() || (spec.file && has_command))
    fail(Code::invalid_request, "give only one of 'value', 'file' and 'command'");
  if (spec.file && !spec.file->starts_with('/'))
    fail(Code::invalid_request, "'file' must be an absolute path");
  validate_c_string("the secret's source", spec.file.value_or("") + join(spec.command, " "));
  if (spec.ttl_ms == 0) fail(Code::invalid_request, "'ttl_ms' cannot be 0");
  validate_duration("ttl_ms", spec.ttl_ms.value_or(0));
  return SecretSource{random_id(), spec.file, spec.command,
                      has_command ? spec.ttl_ms.value_or(kUsualKeyLifetime.count()) : 0};
}

void append(std::vector<std::string>& to, const std::vector<std::string>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

void require_known_slots(const Actor& actor, const SecretRecord& secret, const policy::Slots& slots) {
  const auto is_known_header = [&](std::string_view header) {
    return policy::is_usual_slot(header) ||
           std::ranges::any_of(secret.slots.headers, std::bind_front(equal_ignoring_case, header));
  };
  const auto is_known_parameter = [&](const std::string& name) {
    return std::ranges::count(secret.slots.query, name) > 0;
  };
  if (std::ranges::all_of(slots.headers, is_known_header) &&
      std::ranges::all_of(slots.query, is_known_parameter) &&
      (!slots.inject || slots.inject == secret.slots.inject ||
       is_known_header(trim(cut(*slots.inject, ':').before))) &&
      (!slots.allow_other_credentials || secret.slots.allow_other_credentials))
    return;
  actor.require(Role::admin,
                fmt::format("use the secret {} in a way that it was not stored for", secret.name));
}

SecretRecord Secrets::draft(const std::string& project, const std::string& name, const SecretSpec& spec) {
  validate_name("secret", name);
  const auto old = catalog_.find_secret(project, name);
  if (old && spec.must_be_new) fail(Code::name_taken, "there is already a secret named {}", quote(name));
  const bool keeps_settings = old && !spec.rules;
  const policy::Slots kept = keeps_settings ? old->slots : policy::Slots();
  const SecretKind kind = spec.kind.value_or(old ? old->kind : SecretKind::token);
  SecretRecord secret{.project = project,
                      .name = name,
                      .rules = keeps_settings ? old->rules : spec.rules.value_or(policy::Rules()),
                      .slots = {spec.headers.value_or(kept.headers), spec.query.value_or(kept.query),
                                spec.inject ? spec.inject : kept.inject,
                                spec.allow_other_credentials.value_or(kept.allow_other_credentials)},
                      .source = source_in(spec, kind),
                      .labels = spec.labels.value_or(old ? old->labels : StringMap()),
                      .kind = kind};
  validate_labels(secret.labels);
  if (secret.rules.empty() && !keeps_settings && !spec.for_header_rules)
    fail(Code::invalid_request, "a secret needs at least one rule, to say where it may go");
  for (const auto& rule : secret.rules) {
    if (!keeps_settings) rule.require_outside_guest();
  }
  validate_places(secret);
  validate_slots(kind, secret.slots);
  if (encode(secret.rules).size() + encode(secret.slots).size() > 8192)
    fail(Code::invalid_request, "a secret can have at most 8 KiB of rules and slots");
  return secret;
}

void Secrets::seal_value(SecretRecord& secret, const policy::StoredCredential& value) const {
  secret.value = vault_.seal(policy::to_stored_text(value), purpose_of(secret));
}

void Secrets::seal_token(SecretRecord& secret, const policy::TokenReply& reply) const {
  // With a quarter of its life left, which leaves time to try again.
  secret.renewal = {vault_.seal(reply.access_token, token_purpose_of(secret)),
                    reply.expires_at - (std::max<int64_t>(reply.expires_at - now_ms(), 0) / 4)};
  secret.expires_at = reply.expires_at;
}

void Secrets::set_value(SecretRecord& secret, const policy::StoredCredential& value) const {
  secret.updated_at = now_ms();
  const auto old = catalog_.find_secret(secret.project, secret.name);
  secret.created_at = old ? old->created_at : secret.updated_at;
  secret.version = old ? old->version + 1 : 1;
  seal_value(secret, value);
}

SecretRecord Secrets::save(SecretRecord secret, const policy::StoredCredential& value,
                           const std::optional<policy::TokenReply>& token) {
  set_value(secret, value);
  if (token) seal_token(secret, *token);
  catalog_.save(secret);
  return secret;
}

std::string Secrets::digest_of_login(const policy::StoredCredential& value) const {
  const auto* client = std::get_if<policy::OAuthClient>(&value);
  if (client == nullptr || client->refresh_token.empty()) return "";
  return hmac_sha256(vault_.derive_key("given logins"), client->token_url + "\n" + client->refresh_token);
}

std::optional<SecretRecord> Secrets::save_if_same_login(SecretRecord secret, policy::StoredCredential value) {
  secret.given_login = digest_of_login(value);
  if (secret.given_login.empty()) return std::nullopt;
  return catalog_.edit_secret(
      secret.project, secret.name, store::Catalog::Audience::gateways, [&](SecretRecord& stored) {
        if (stored.given_login != secret.given_login) return false;
        const TokenRenewal& renewal = stored.renewal.value();
        if (!renewal.due_at)
          fail(Code::invalid_request, "that is the login which has ended: {}", renewal.problem);
        if (renewal.claimed_by)
          fail(Code::wrong_state, "the secret {} is being renewed: try again in a moment", secret.name);
        std::get<policy::OAuthClient>(value).refresh_token =
            std::get<policy::OAuthClient>(open(stored)).refresh_token;
        set_value(secret, value);
        secret.expires_at = stored.expires_at;
        secret.renewal = renewal;
        secret.renewal->token =
            vault_.seal(vault_.open(renewal.token, token_purpose_of(stored)), token_purpose_of(secret));
        stored = secret;
        return true;
      });
}

bool Secrets::save_renewed(SecretRecord& secret, const std::optional<policy::StoredCredential>& value) {
  if (value) set_value(secret, *value);
  const auto replace = [&](SecretRecord& stored) {
    const bool is_current = stored.source && stored.source->id == secret.source.value().id;
    stored = secret;
    return is_current;
  };
  return catalog_.edit_secret(secret.project, secret.name, store::Catalog::Audience::gateways, replace)
      .has_value();
}

void Secrets::remove(const std::string& project, const std::string& name) {
  if (!catalog_.remove_secret(project, name))
    fail(Code::secret_not_found, "there is no secret {}", quote(name));
}

SecretRecord Secrets::find(const std::string& project, const std::string& name) const {
  auto secret = catalog_.find_secret(project, name);
  if (!secret)
    fail(Code::secret_not_found, "there is no secret {}: store it with airlock secret set", quote(name));
  return std::move(*secret);
}

policy::StoredCredential Secrets::open(const SecretRecord& secret) const {
  return policy::from_stored_text(secret.kind, vault_.open(secret.value, purpose_of(secret)));
}

policy::Credential Secrets::for_gateway(const SecretRecord& secret) const {
  const policy::StoredCredential stored = open(secret);
  policy::Credential credential{.name = secret.name, .expires_at = secret.expires_at};
  if (const auto* token = std::get_if<policy::ApiToken>(&stored)) {
    credential.value = token->value;
  } else if (const auto* keys = std::get_if<policy::AwsKeys>(&stored)) {
    credential.value = keys->secret_access_key;
    credential.kind = policy::AwsSecretKey{keys->access_key_id, keys->session_token};
  } else if (const auto* login = std::get_if<policy::PostgresLogin>(&stored)) {
    credential.value = login->password;
    credential.kind = policy::PostgresPassword{login->user, login->database, login->ca_certificate};
  } else {
    const TokenRenewal& renewal = secret.renewal.value();
    const auto* account = std::get_if<policy::GoogleServiceAccount>(&stored);
    credential.value = vault_.open(renewal.token, token_purpose_of(secret));
    credential.kind = policy::MintedToken{secret.kind, policy::token_url_of(stored),
                                          account != nullptr ? account->client_email : "",
                                          account != nullptr ? account->project_id : "", renewal.problem};
  }
  return credential;
}

std::vector<SecretBinding> Secrets::bind(const Actor& actor, const std::vector<BindingSpec>& specs) {
  std::vector<SecretBinding> bindings;
  for (const auto& spec : specs) {
    const SecretRecord secret = find(actor.project, spec.name);
    if (secret.rules.empty())
      fail(Code::invalid_request,
           "the secret {} names no hosts: store it again, with airlock secret set --for", spec.name);
    for (const auto& rule : spec.rules) {
      if (policy::any_covers(secret.rules, rule)) continue;
      fail(Code::invalid_request,
           "the rule '{}' would widen the secret {}, which is stored for {} and may be sent nowhere else",
           rule.str(), spec.name, policy::describe(secret.rules));
    }
    SecretBinding binding{spec.name, spec.env.value_or(spec.name), {}, spec.rules, spec.slots()};
    const policy::Rules& rules = spec.rules.empty() ? secret.rules : spec.rules;
    const policy::Credential credential = for_gateway(secret);
    if (credential.is_token()) binding.git_urls = git_urls_of(rules);
    binding.variables = variables_for(open(secret), binding.env, rules);
    validate_slots(secret.kind, binding.slots);
    require_known_slots(actor, secret, binding.slots);
    validate_env({{binding.env, ""}});
    // One secret can be bound to a variable twice, to narrow it to two places.
    const auto twin = std::ranges::find(bindings, binding.env, &SecretBinding::env);
    if (twin != bindings.end() && twin->secret != spec.name)
      fail(Code::invalid_request, "two secrets are bound to the variable {}", quote(binding.env));
    binding.placeholder =
        twin != bindings.end()
            ? twin->placeholder
            : policy::make_placeholder(credential.is_token() ? credential.value : "", random_text(29));
    bindings.push_back(std::move(binding));
  }
  return bindings;
}

std::vector<policy::Credential> Secrets::credentials(const std::string& project,
                                                     const std::vector<SecretBinding>& bindings) {
  std::vector<policy::Credential> granted;
  for (const auto& binding : bindings) {
    const auto secret = catalog_.find_secret(project, binding.secret);
    if (!secret) continue;
    policy::Rules rules = binding.rules.empty() ? secret->rules : binding.rules;
    std::erase_if(rules, [&](const auto& rule) { return !policy::any_covers(secret->rules, rule); });
    if (rules.empty()) continue;
    policy::Slots slots = secret->slots;
    append(slots.headers, binding.slots.headers);
    append(slots.query, binding.slots.query);
    if (binding.slots.inject) slots.inject = binding.slots.inject;
    slots.allow_other_credentials |= binding.slots.allow_other_credentials;
    policy::Credential& credential = granted.emplace_back(for_gateway(*secret));
    credential.placeholder = binding.placeholder;
    credential.rules = std::move(rules);
    credential.slots = std::move(slots);
    // What a secret has earned outlasts a new value, but not new rules or a removal.
    credential.sealing_key = vault_.derive_key(
        fmt::format("earned by\n{}\n{}\n{}", purpose_of(*secret), secret->created_at, binding.placeholder));
  }
  return granted;
}

}  // namespace airlock::service
