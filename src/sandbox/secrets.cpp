#include "sandbox/secrets.h"

#include <algorithm>

#include "base/clock.h"
#include "base/random.h"
#include "sandbox/validation.h"

namespace airlock::sandbox {
namespace {

constexpr size_t kMaxValueBytes = 32768;

// The rules are sealed in with the value, so that they cannot be changed without giving the value again.
std::string purpose_of(const store::SecretRecord& secret) {
  return join({"secret", secret.project, secret.name, policy::describe(secret.rules)}, "\n");
}

[[noreturn]] void no_such_secret(const std::string& name) {
  fail(Code::secret_not_found, "there is no secret {}: store it with airlock secret set", quote(name));
}

void append(std::vector<std::string>& to, const std::vector<std::string>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

store::SecretRecord Secrets::set(const std::string& project, const std::string& name,
                                 const SecretSpec& spec) {
  validate_name("secret", name);
  if (spec.rules.empty())
    fail(Code::invalid_request, "a secret needs at least one rule, to say where it may go");
  if (spec.value.empty()) fail(Code::invalid_request, "the secret's value is empty");
  if (spec.value.size() > kMaxValueBytes)
    fail(Code::invalid_request, "the secret's value is longer than {} bytes", kMaxValueBytes);
  if (has_control(spec.value)) {
    fail(Code::invalid_request,
         "the secret's value has a line break or another control character, which no header can carry");
  }
  store::SecretRecord secret{.project = project,
                             .name = name,
                             .rules = spec.rules,
                             .slots = {spec.headers, spec.query},
                             .updated_at = now_ms()};
  secret.slots.validate();
  secret.value = vault_.seal(spec.value, purpose_of(secret));
  catalog_.save(secret);
  return secret;
}

void Secrets::remove(const std::string& project, const std::string& name) {
  if (!catalog_.remove_secret(project, name))
    fail(Code::secret_not_found, "there is no secret {}", quote(name));
}

std::string Secrets::value_of(const store::SecretRecord& secret) const {
  return vault_.open(secret.value, purpose_of(secret));
}

std::vector<store::Binding> Secrets::bind(const std::string& project, const std::vector<BindingSpec>& specs) {
  std::vector<store::Binding> bindings;
  for (const auto& spec : specs) {
    const auto secret = catalog_.find_secret(project, spec.name);
    if (!secret) no_such_secret(spec.name);
    for (const auto& rule : spec.rules) {
      if (policy::any_covers(secret->rules, rule)) continue;
      fail(Code::invalid_request, "the rule '{}' would widen the secret {}, which is stored for {}",
           rule.str(), spec.name, policy::describe(secret->rules));
    }
    store::Binding binding{
        spec.name, spec.env.value_or(spec.name), {}, spec.rules, {spec.headers, spec.query}};
    binding.slots.validate();
    validate_env({{binding.env, ""}});
    // One secret can be bound to a variable twice, to narrow it to two places.
    const auto twin = std::ranges::find(bindings, binding.env, &store::Binding::env);
    if (twin != bindings.end() && twin->secret != spec.name)
      fail(Code::invalid_request, "two secrets are bound to the variable {}", quote(binding.env));
    binding.placeholder = twin != bindings.end()
                              ? twin->placeholder
                              : policy::make_placeholder(value_of(*secret), random_text(29));
    bindings.push_back(std::move(binding));
  }
  return bindings;
}

std::vector<policy::Credential> Secrets::credentials(const std::string& project,
                                                     const std::vector<store::Binding>& bindings) {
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
    granted.push_back(
        {secret->name, binding.placeholder, value_of(*secret), std::move(rules), std::move(slots)});
  }
  return granted;
}

}  // namespace airlock::sandbox
