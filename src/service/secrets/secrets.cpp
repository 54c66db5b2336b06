#include "service/secrets/secrets.h"

#include <algorithm>

#include "base/clock.h"
#include "base/random.h"
#include "model/validation.h"
#include "service/secrets/git_settings.h"

namespace airlock::service {
namespace {

constexpr size_t kMaxValueBytes = 32768;

// The rules are sealed in with the value, so that they cannot be changed without giving the value again.
std::string purpose_of(const SecretRecord& secret) {
  return join({"secret", secret.project, secret.name, policy::describe(secret.rules)}, "\n");
}

std::optional<SecretSource> source_in(const SecretSpec& spec) {
  const bool has_command = !spec.command.empty();
  if (has_command != spec.ttl_ms.has_value())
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
  return SecretSource{random_id(), spec.file, spec.command, spec.ttl_ms.value_or(0)};
}

void append(std::vector<std::string>& to, const std::vector<std::string>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

void validate_secret_value(std::string_view value) {
  if (value.empty()) fail(Code::invalid_request, "the secret's value is empty");
  if (value.size() > kMaxValueBytes)
    fail(Code::invalid_request, "the secret's value is longer than {} bytes", kMaxValueBytes);
  if (has_control(value)) {
    fail(Code::invalid_request,
         "the secret's value has a line break or another control character, which no header can carry");
  }
}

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
  SecretRecord secret{.project = project,
                      .name = name,
                      .rules = keeps_settings ? old->rules : spec.rules.value_or(policy::Rules()),
                      .slots = {spec.headers.value_or(kept.headers), spec.query.value_or(kept.query),
                                spec.inject ? spec.inject : kept.inject,
                                spec.allow_other_credentials.value_or(kept.allow_other_credentials)},
                      .source = source_in(spec),
                      .labels = spec.labels.value_or(old ? old->labels : StringMap())};
  validate_labels(secret.labels);
  if (secret.rules.empty() && !keeps_settings && !spec.for_header_rules)
    fail(Code::invalid_request, "a secret needs at least one rule, to say where it may go");
  for (const auto& rule : secret.rules) {
    if (!keeps_settings) rule.require_outside_guest();
    if (rule.protocol() != policy::Protocol::http || rule.is_any_host() || rule.port() == 80)
      fail(Code::invalid_request,
           "a secret cannot be stored for '{}': it goes only to named hosts, over HTTPS", rule.str());
  }

  secret.slots.validate();
  if (encode(secret.rules).size() + encode(secret.slots).size() > 8192)
    fail(Code::invalid_request, "a secret can have at most 8 KiB of rules and slots");
  return secret;
}

void Secrets::set_value(SecretRecord& secret, std::string_view value) const {
  validate_secret_value(value);
  secret.updated_at = now_ms();
  const auto old = catalog_.find_secret(secret.project, secret.name);
  secret.created_at = old ? old->created_at : secret.updated_at;
  secret.version = old ? old->version + 1 : 1;
  secret.value = vault_.seal(value, purpose_of(secret));
}

SecretRecord Secrets::save(SecretRecord secret, std::string_view value) {
  set_value(secret, value);
  catalog_.save(secret);
  return secret;
}

bool Secrets::save_renewed(SecretRecord& secret, const std::optional<std::string>& value) {
  if (value) set_value(secret, *value);
  return catalog_.save_renewed(secret);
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

std::string Secrets::value_of(const SecretRecord& secret) const {
  return vault_.open(secret.value, purpose_of(secret));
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
    binding.git_urls = git_urls_of(spec.rules.empty() ? secret.rules : spec.rules);
    binding.slots.validate();
    require_known_slots(actor, secret, binding.slots);
    validate_env({{binding.env, ""}});
    // One secret can be bound to a variable twice, to narrow it to two places.
    const auto twin = std::ranges::find(bindings, binding.env, &SecretBinding::env);
    if (twin != bindings.end() && twin->secret != spec.name)
      fail(Code::invalid_request, "two secrets are bound to the variable {}", quote(binding.env));
    binding.placeholder = twin != bindings.end()
                              ? twin->placeholder
                              : policy::make_placeholder(value_of(secret), random_text(29));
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
    granted.push_back({secret->name, binding.placeholder, value_of(*secret), std::move(rules),
                       std::move(slots), secret->expires_at});
    // What a secret has earned outlasts a new value, but not new rules or a removal.
    granted.back().sealing_key = vault_.derive_key(
        fmt::format("earned by\n{}\n{}\n{}", purpose_of(*secret), secret->created_at, binding.placeholder));
  }
  return granted;
}

}  // namespace airlock::service
