#include "model/snapshot.h"

namespace airlock {

InheritedConfig inherited_config_of(const SandboxRecord& sandbox) {
  return {sandbox.template_name,   sandbox.env,      sandbox.workdir, sandbox.placeholders,
          sandbox.template_digest, sandbox.defaults, sandbox.damage,  sandbox.has_guessed_at_token};
}

void inherit(const InheritedConfig& config, SandboxRecord& sandbox) {
  sandbox.template_name = config.template_name;
  sandbox.template_digest = config.template_digest;
  sandbox.defaults = config.defaults;
  sandbox.workdir = config.workdir;
  sandbox.damage = config.damage;
  // A rollback does not undo a guess, since the guest may have stored what it learned elsewhere.
  if (config.has_guessed_at_token) sandbox.has_guessed_at_token = true;
  for (const auto& [env, placeholder] : config.placeholders) sandbox.placeholders[env] = placeholder;
  for (auto& binding : sandbox.bindings)
    binding.placeholder = sandbox.placeholders.emplace(binding.env, binding.placeholder).first->second;
}

}  // namespace airlock
