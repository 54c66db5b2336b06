#include "cli/agents/agent_sandbox.h"

#include "base/digest.h"
#include "base/os/files.h"
#include "base/os/home.h"
#include "base/os/process.h"
#include "base/random.h"
#include "cli/agents/agent_template.h"
#include "cli/agents/model_keys.h"
#include "cli/agents/user_files.h"
#include "cli/commands/overrides.h"
#include "cli/commands/sandbox_plan.h"
#include "cli/commands/templates.h"
#include "cli/ui/output.h"
#include "model/template.h"

namespace airlock::cli::agents {
namespace {

constexpr const char* kAgentLabel = "airlock.agent";
constexpr const char* kRepositoryLabel = "airlock.repository";
// The digest of the repository's settings that the sandbox has.
constexpr const char* kSettingsLabel = "airlock.settings";
// Agents and the builds that they run need more than the usual gigabyte. It is allocated only as it is used.
constexpr const char* kUsualMemory = "4G";

// Neither a copy of the folder nor another clone at the same path may lead to the same sandbox.
std::string identify_repository(const Git& git) {
  const Path file = Path(git.run({"rev-parse", "--absolute-git-dir"})) / "airlock-id";
  if (!fs::exists(file)) replace_file(file, random_id(), 0644);
  return sha256(read_file(file) + git.folder().native()).substr(0, 32);
}

// It has to suit a branch and a host name for SSH too.
std::string usual_name(const Definition& agent, const Git& git, const std::string& repository_id) {
  std::string folder = to_lower(git.folder().filename().native().substr(0, 24));
  std::erase_if(folder, [](char each) { return !is_letter(each) && !is_digit(each) && each != '-'; });
  return fmt::format("{}-{}{}{}", agent.name, folder, folder.empty() ? "" : "-", repository_id.substr(0, 4));
}

policy::Spec package_registries() {
  return {
      .allow = {policy::Entry::parse("@apt"), policy::Entry::parse("@pip"), policy::Entry::parse("@npm")}};
}

SizeOptions size_for_agent(SizeOptions size) {
  if (!size.memory) size.memory = kUsualMemory;
  return size;
}

// The constructor has read that file, which may be a pipe and can then be read only once.
SandboxOptions without_policy_file(SandboxOptions options) {
  options.policy.reset();
  return options;
}

std::string label_of(const api::Sandbox& sandbox, const std::string& key) {
  return sandbox.labels.contains(key) ? sandbox.labels.at(key) : "";
}

}  // namespace

AgentSandbox::AgentSandbox(const client::Client& client, const Git& git, const Definition& agent,
                           const RepositorySettings& settings, const CreateOptions& options)
    : client_(client),
      git_(git),
      agent_(agent),
      settings_(settings),
      options_(options),
      repository_id_(identify_repository(git)),
      name_(options.own.name.value_or(usual_name(agent, git, repository_id_))),
      given_policy_(policy_of(options.own)) {}

std::optional<api::Sandbox> AgentSandbox::find() const {
  api::Sandbox sandbox;
  try {
    sandbox = client_.call(api::kGetSandbox(name_));
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_not_found) throw;
    return std::nullopt;
  }
  if (label_of(sandbox, kAgentLabel) != agent_.name || label_of(sandbox, kRepositoryLabel) != repository_id_)
    fail(Code::name_taken, "the sandbox {} is not {}'s for this repository: choose another name with --name",
         quote(name_), agent_.name);
  if (sandbox.lease_ms > 0)
    fail(Code::wrong_state,
         "another command is making the sandbox {}, or was cut off doing so: try again in a minute",
         quote(name_));
  return sandbox;
}

policy::Spec AgentSandbox::policy_without_keys() const {
  policy::Spec policy = given_policy_;
  for (const auto& more : {package_registries(), {.allow = agent_.allow}, settings_.policy}) policy.add(more);
  return policy;
}

std::string AgentSandbox::provide_template(bool reinstall) const {
  api::BuildTemplate build;
  set_size(build, size_for_agent(options_.size));
  build.policy = policy_without_keys();
  std::string base = options_.template_name.value_or(kBaseTemplate);
  if (options_.image) base = provide_image(client_, *options_.image);
  if (!options_.image && !options_.template_name && !settings_.dockerfile.empty())
    base = build_repository_template(client_, git_, settings_, build);
  // Other repositories share this template, so this one's settings have no say in it.
  build.policy = given_policy_;
  build.policy.add(package_registries());
  build.no_cache = reinstall;
  return provide_agent_template(client_, agent_, base, build);
}

void AgentSandbox::bring_user_files(const std::string& sandbox) const {
  const auto exists = [](const std::string& path) { return fs::exists(user_home() / path); };
  if (std::ranges::none_of(agent_.bring, exists)) return;
  const std::string home(trim(client_.call(api::kExec(sandbox), {.argv = {"printenv", "HOME"}}).stdout_));
  Strings keys;
  for (const ModelKey& key : agent_.keys) {
    if (const auto value = environment_variable(key.env.c_str())) keys.emplace_back(trim(*value));
  }
  Strings left_out;
  client_.upload(api::kWriteArchive(sandbox).with({home}), [&](const ByteSink& send) {
    left_out = pack_user_files(user_home(), agent_.bring, keys, send);
  });
  if (!left_out.empty())
    print_notice(
        "these stay behind, since they may hold credentials, are links to elsewhere, or are too large: " +
        list_briefly(left_out));
}

void AgentSandbox::run_setup(const std::string& sandbox) const {
  if (agent_.setup.empty()) return;
  const auto result =
      client_.call(api::kExec(sandbox), {.argv = {"sh", "-ec", agent_.setup}, .max_output_bytes = 2000});
  if (result.exit_code != 0)
    fail(Code::build_failed, "the 'setup' of {} exited with {}: {}", agent_.name,
         result.exit_code.value_or(0), trim(result.stderr_));
}

api::Sandbox AgentSandbox::create(bool reinstall) const {
  policy::Spec policy = policy_without_keys();
  policy.add({.secrets = provide_model_keys(client_, agent_, policy.secrets)});

  CreateOptions options = options_;
  options.own = without_policy_file(options.own);
  options.own.name = name_;
  options.repo = git_.folder();
  options.size = size_for_agent(options.size);
  options.image.reset();
  if (options.user.empty()) options.user = kAgentUser;
  SandboxPlan plan(options);
  api::CreateSandbox& request = plan.request();
  static_cast<api::SandboxOverrides&>(request) = {.name = request.name,
                                                  .labels = request.labels,
                                                  .lifetime = request.lifetime,
                                                  .policy = policy,
                                                  .token_budget = request.token_budget};
  request.labels.insert(
      {{kAgentLabel, agent_.name}, {kRepositoryLabel, repository_id_}, {kSettingsLabel, settings_.digest()}});
  request.env.insert(agent_.env.begin(), agent_.env.end());
  request.template_ = provide_template(reinstall);

  const auto lease = plan.make();
  bring_user_files(lease->id());
  run_setup(lease->id());
  lease->keep();
  print_notice(fmt::format("{} has the new sandbox {}", agent_.name, name_));
  return lease->sandbox();
}

void AgentSandbox::update(const api::Sandbox& sandbox, bool reinstall) const {
  if (reinstall) {
    provide_template(reinstall);
    print_notice(fmt::format(
        "the sandbox keeps the version that it has: for the new one, first run airlock rm {}", name_));
  }
  const auto current =
      from_json<policy::Spec>(client_.open(api::kGetPolicy(sandbox.id)).read_json(), UnknownFields::refuse);
  const std::string old_digest = label_of(sandbox, kSettingsLabel);
  if (old_digest != settings_.digest()) {
    const auto old = RepositorySettings::accepted_as(old_digest).value_or(RepositorySettings());
    policy::Spec next = policy_without_keys();
    next.add(without_part(current, old.policy));
    client_.call(api::kSetPolicy(sandbox.id), next);
    client_.call(api::kUpdateSandbox(sandbox.id), {.labels = {{kSettingsLabel, settings_.digest()}}});
    if (old.dockerfile != settings_.dockerfile)
      print_notice(fmt::format(
          "the sandbox keeps the image that it has: for the new Dockerfile, first run airlock rm {}", name_));
  }
  policy::Spec more = given_policy_;
  auto bound = current.secrets;
  bound.insert(bound.end(), more.secrets.begin(), more.secrets.end());
  more.add({.secrets = provide_model_keys(client_, agent_, bound)});
  if (!api::given_fields(more).empty()) client_.call(api::kAddToPolicy(sandbox.id), more);

  const api::SandboxOverrides given = overrides_of(without_policy_file(options_.own));
  const api::UpdateSandbox change{.labels = {given.labels.begin(), given.labels.end()},
                                  .lifetime = given.lifetime,
                                  .token_budget = given.token_budget};
  if (!api::given_fields(change).empty()) client_.call(api::kUpdateSandbox(sandbox.id), change);
  const SizeOptions& size = options_.size;
  if (size.cpus || size.memory || size.disk || options_.template_name || options_.image ||
      !options_.copies.empty() || !options_.volumes.empty() || !options_.user.empty())
    print_notice(fmt::format(
        "the sandbox {} exists already, so its size, image, user, volumes and files stay as they are",
        name_));
}

}  // namespace airlock::cli::agents
