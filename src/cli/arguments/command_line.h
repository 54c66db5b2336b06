// Every command and option. Only this folder uses CLI11, which is slow to compile, so it is built as one
// unit.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands/actions.h"

namespace airlock::cli {

// An option that takes one value each time it is given.
inline void add_repeated(CLI::App& command, const std::string& name, const std::string& value,
                         Strings& target, const std::string& help) {
  command.add_option(name, target, help)->type_name(value)->allow_extra_args(false);
}

template <class Target>
void add_single(CLI::App& command, const std::string& name, const std::string& value, Target& target,
                const std::string& help) {
  command.add_option(name, target, help)->type_name(value);
}

class CommandLine {
 public:
  CommandLine();
  int run(int argc, char** argv);

 private:
  template <class Action>
  CLI::App& add(CLI::App& parent, const std::string& name, const std::string& help, Action action) {
    CLI::App* command = parent.add_subcommand(name, help);
    command->callback([this, action] {
      action_ = [action] {
        if constexpr (std::is_void_v<decltype(action())>) {
          action();
          return 0;
        } else {
          return action();
        }
      };
    });
    return *command;
  }

  void add_project_option(CLI::App& command);

  // options.cpp
  CLI::App& with_sandbox(CLI::App& command);
  CLI::App& with_format(CLI::App& command);
  CLI::App& with_naming(CLI::App& command);
  CLI::App& with_lifetime(CLI::App& command);
  CLI::App& with_policy(CLI::App& command, bool file_argument = false);
  static CLI::App& with_size(CLI::App& command, SizeOptions& size);
  CLI::App& with_template_options(CLI::App& command);
  CLI::App& with_variables(CLI::App& command);
  CLI::App& with_wait(CLI::App& command);
  CLI::App& with_create_options(CLI::App& command);
  CLI::App& with_default_user(CLI::App& command, const std::string& usual = "the image's USER, or root");
  CLI::App& with_account_options(CLI::App& command);
  CLI::App& with_exec_options(CLI::App& command);
  CLI::App& with_quota(CLI::App& command);
  CLI::App& with_storage_options(CLI::App& command);

  void add_sandbox_commands();
  void add_state_commands();
  void add_snapshot_commands();
  void add_template_commands();
  void add_volume_commands();
  void add_process_commands();
  void add_bridge_commands();
  void add_policy_commands();
  void add_approval_commands();
  void add_secret_commands();
  void add_project_commands();
  void add_console_commands();
  void add_client_commands();
  void add_agent_command();
  void add_ssh_commands();
  void add_monitoring_commands();
  void add_webhook_commands();
  void add_storage_commands();
  void add_host_commands();
  void add_cluster_commands();

  CLI::App app_{"Airlock runs untrusted code in a microVM, with API keys and network rules outside it.",
                "airlock"};
  std::function<int()> action_;

  // Only one subcommand runs, so they can share these.
  std::string sandbox_;
  std::string name_;
  std::string destination_;
  Strings names_;
  OptionalString value_;
  uint64_t offset_ = 0;
  std::string role_ = "use";
  bool follow_ = false;
  bool keep_ = false;
  bool force_ = false;
  bool suspend_ = false;
  bool add_ = false;
  bool saved_ = false;
  bool cold_ = false;
  bool tree_ = false;
  bool all_ = false;
  bool stdio_ = false;
  bool only_print_ = false;
  uint32_t count_ = 1;
  ListOptions format_;
  CreateOptions create_;
  SandboxOptions& sandbox_options_ = create_.own;
  TemplateOptions template_;
  BuildOptions build_;
  VolumeOptions volume_;
  PortOptions port_;
  PullOptions pull_;
  ExecOptions exec_;
  SecretOptions secret_;
  KeyOptions key_;
  AuditOptions audit_;
  McpOptions mcp_;
  AgentOptions agent_;
  QuotaOptions quota_;
  admin::SetupOptions setup_;
  admin::SettingFlags serve_;
};

}  // namespace airlock::cli
