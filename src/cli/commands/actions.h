// What each subcommand does, apart from how its arguments are parsed. Each throws its failures, and one that
// returns a number returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "admin/serve.h"
#include "admin/setup/setup.h"

namespace airlock::cli {

using Strings = std::vector<std::string>;
using OptionalString = std::optional<std::string>;

struct ListOptions {
  bool json = false;
  bool quiet = false;
};

// What a sandbox has of its own, whether it is created, forked or updated.
struct SandboxOptions {
  OptionalString name;
  Strings labels;
  OptionalString idle_timeout;
  OptionalString on_idle;
  OptionalString activity;
  OptionalString ttl;
  OptionalString on_deadline;
  OptionalString checkpoint_every;
  OptionalString token_budget;
  OptionalString policy;
  Strings allow;
  Strings ask;
  Strings deny;
  Strings secrets;
  bool allow_provider_tools = false;
  std::vector<uint16_t> host_ports;
  bool no_network = false;
  Strings env;
  Strings env_files;
  OptionalString wait;
};

struct SizeOptions {
  std::optional<uint32_t> cpus;
  OptionalString memory;
  OptionalString disk;
};

struct CreateOptions {
  SandboxOptions own;
  OptionalString template_name;
  OptionalString image;
  SizeOptions size;
  std::string user;
  Strings copies;
  Strings volumes;
  OptionalString repo;
  bool cold = false;
  OptionalString idempotency_key;
};

struct ExecOptions {
  bool interactive = false;
  bool no_stdin = false;
  bool tty = false;
  bool detach = false;
  std::string user;
  std::string workdir;
  OptionalString timeout;
  Strings env;
  Strings env_files;
  Strings argv;
  OptionalString idempotency_key;
};

// For an import or a build.
struct TemplateOptions {
  OptionalString name;
  SizeOptions size;
  OptionalString username;
  OptionalString start;
  OptionalString ready;
  std::optional<uint16_t> ready_port;
  OptionalString start_timeout;
};

struct VolumeOptions {
  OptionalString size;
  OptionalString from;
  Strings labels;
};

struct BuildOptions {
  OptionalString file;
  Strings args;
  OptionalString target;
  bool no_cache = false;
  bool pull = false;
};

struct PortOptions {
  bool url = false;
  bool make_public = false;
  bool make_private = false;
  bool close = false;
  OptionalString ttl;
};

struct PullOptions {
  OptionalString branch;
  std::string repo = ".";
  std::string workdir;
  bool force = false;
};

struct SecretOptions {
  OptionalString kind;
  Strings rules;
  Strings headers;
  Strings query;
  OptionalString inject;
  bool allow_other_credentials = false;
  OptionalString file;
  OptionalString command;
  OptionalString ttl;
};

struct QuotaOptions {
  OptionalString sandboxes;
  OptionalString cpus;
  OptionalString memory;
  OptionalString disk;
};

struct KeyOptions {
  OptionalString name;
  std::string role = "use";
  bool can_approve = false;
  OptionalString ttl;
};

struct AuditOptions {
  bool all = false;
  bool denied = false;
  OptionalString since;
  Strings labels;
};

struct McpOptions {
  uint32_t max_sandboxes = 8;
  bool keep = false;
};

struct AgentOptions {
  std::optional<uint32_t> tries;
  OptionalString check;
  OptionalString consent;
  OptionalString login_file;
  OptionalString push_secret;
  bool update = false;
};

// agents/agent.cpp
int run_agent(const std::string& name, CreateOptions sandbox, const AgentOptions& options,
              const Strings& arguments);

// ssh/config.cpp
int ssh(const std::string& sandbox, const Strings& command);
void configure_ssh(bool only_print);
// `settings` is the folder that configure_ssh() has filled, if the daemon that it saved is meant.
void serve_ssh_on_stdio(const std::string& host, const OptionalString& settings);

// sandboxes.cpp
void create(const CreateOptions& options);
int run(const CreateOptions& sandbox, ExecOptions command, bool keep);
void list_sandboxes(const ListOptions& format, const Strings& labels, const OptionalString& state, bool tree);
void update(const std::string& sandbox, const SandboxOptions& options, const Strings& unset_labels);
void inspect(const std::string& sandbox);

// audit.cpp
// With no sandbox, the project's own log, or with any of the options all of its logs.
void audit(const std::string& sandbox, const AuditOptions& options, const ListOptions& format, bool follow);

// policy.cpp
void show_policy(const std::string& name, bool saved, bool json);
void set_policy(const std::string& sandbox, const SandboxOptions& options, bool add);
void explain_policy(const std::string& sandbox, const Strings& method_and_url, bool json);
void suggest_policy(const std::string& sandbox, bool json);
void check_policy(const std::string& file);
void save_policy(const std::string& name, const SandboxOptions& options);
void list_policies(const ListOptions& format);
void show_ceiling(bool json);
void set_ceiling(const SandboxOptions& options);
void remove_ceiling();

// approvals.cpp
void list_approvals(const std::string& sandbox, const ListOptions& format, bool follow);
int approve(const Strings& requests, bool always, const OptionalString& rule);
int deny(const Strings& requests, const OptionalString& reason);

// lifecycle.cpp
int fork(const std::string& sandbox, uint32_t count, const SandboxOptions& options, bool json);
int resume(const Strings& sandboxes, const SandboxOptions& options, bool cold);
void roll_back(const std::string& sandbox, const std::string& snapshot, bool cold);
void diff(const std::string& sandbox, const ListOptions& format);

// snapshots.cpp
void create_snapshot(const std::string& sandbox, const SandboxOptions& options);
void list_snapshots(const ListOptions& format, const Strings& labels, const std::string& sandbox);
// A file of "-" is standard output or input.
void export_snapshot(const std::string& snapshot, const std::string& file);
void import_snapshot(const std::string& file, const SandboxOptions& options);

// templates.cpp
void import_template(const std::string& source, const TemplateOptions& options);
void build_template(const std::string& folder, const TemplateOptions& options, const BuildOptions& build,
                    const SandboxOptions& network);
void list_templates(const ListOptions& format);
void inspect_template(const std::string& name);
void list_builds(const ListOptions& format);
// For a template, that of its latest build.
void print_build_log(const std::string& build_or_template);

// volumes.cpp
void create_volume(const std::string& name, const VolumeOptions& options);
void list_volumes(const ListOptions& format);
void inspect_volume(const std::string& volume);

// storage.cpp
void show_storage(const ListOptions& format, bool each_item);
void prune(bool all, bool json);
void back_up(const std::string& file);
void restore(const std::string& file, const store::StorageOptions& storage);

// port.cpp
void port(const std::string& sandbox, const std::string& ports, const PortOptions& options);

// For the SSH server: joins standard input, which is a socket, to the port.
int join_socket_to_port(const std::string& sandbox, const std::string& port);

// push.cpp
void push(const std::string& sandbox, const OptionalString& branch, const std::string& repo);

// pull.cpp
void pull(const std::string& sandbox, const PullOptions& options);
// On a terminal and without `force`, it asks before it removes work that was never pulled.
int remove_sandboxes(Strings sandboxes, const Strings& labels, bool force);

// commands.cpp
int exec(const std::string& sandbox, const ExecOptions& options);
int shell(const std::string& sandbox, ExecOptions options);
// With no command, the newest that has a terminal.
int attach_terminal(const std::string& sandbox, const OptionalString& command);
void list_commands(const std::string& sandbox, const ListOptions& format);
void logs(const std::string& sandbox, const std::string& command, uint64_t offset, bool follow);
void kill(const std::string& sandbox, const std::string& command, const std::string& signal);

// copy.cpp
void copy(const std::string& source, const std::string& destination, const std::string& user);

// secrets.cpp
void set_secret(const std::string& name, const SecretOptions& options);
void list_secrets(const ListOptions& format);

// projects.cpp
void create_project(const std::string& name, const QuotaOptions& quota);
void update_project(const std::string& name, const QuotaOptions& quota);
void list_projects(const ListOptions& format);
void inspect_project(const std::string& name);
void create_key(const KeyOptions& options);
void list_keys(const ListOptions& format);

// monitoring.cpp
void show_stats(const Strings& sandboxes, const ListOptions& format);
void show_events(const ListOptions& format, bool follow);
void show_usage(const Strings& labels, const OptionalString& since, const ListOptions& format);

// console.cpp
void open_console(bool only_print);
void list_sessions(const ListOptions& format);

// webhooks.cpp
void create_webhook(const std::string& url, const Strings& events, bool json);
void list_webhooks(const ListOptions& format);

// environment.cpp
void print_socket();
void print_e2b_environment(const std::string& role, bool json);

namespace mcp {
void serve(const CreateOptions& sandbox, const McpOptions& options);
}

// cluster.cpp
void list_hosts(const ListOptions& format);
// With no name, the host that answers.
int drain_host(const OptionalString& host, bool json);
void undrain_host(const OptionalString& host);
void import_into_cluster();
void add_master_key(const std::string& file);
void retire_master_keys();

// host.cpp
void setup(const admin::SetupOptions& options);
int doctor(bool json);
void serve(const admin::SettingFlags& flags);
void stop(bool suspend);

}  // namespace airlock::cli
