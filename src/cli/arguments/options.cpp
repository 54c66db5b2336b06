// The options that several commands share.
#include "base/units.h"
#include "cli/arguments/command_line.h"

namespace airlock::cli {

CLI::App& CommandLine::with_sandbox(CLI::App& command) {
  command.add_option("SANDBOX", sandbox_, "The sandbox's id or name")->required();
  return command;
}

CLI::App& CommandLine::with_format(CLI::App& command) {
  CLI::Option* json = command.add_flag("--json", format_.json, "Print JSON");
  command.add_flag("-q,--quiet", format_.quiet, "Print only ids or names")->excludes(json);
  return command;
}

CLI::App& CommandLine::with_naming(CLI::App& command) {
  add_single(command, "--name", "NAME", sandbox_options_.name, "A name that works wherever the id does");
  add_repeated(command, "-l,--label", "KEY=VALUE", sandbox_options_.labels, "A label to find it by");
  return command;
}

CLI::App& CommandLine::with_lifetime(CLI::App& command) {
  add_single(command, "--idle-timeout", "DURATION|never", sandbox_options_.idle_timeout,
             "How long the sandbox may be idle (15m)");
  add_single(command, "--on-idle", "suspend|remove", sandbox_options_.on_idle,
             "What happens at the idle timeout (suspend)");
  add_single(command, "--activity", "commands|traffic", sandbox_options_.activity,
             "Whether running commands count as activity, or only API calls and port traffic (commands)");
  add_single(command, "--ttl", "DURATION|never", sandbox_options_.ttl,
             "A deadline, this long from now (never)");
  add_single(command, "--on-deadline", "suspend|remove", sandbox_options_.on_deadline,
             "What happens at the --ttl deadline (suspend)");
  add_single(command, "--checkpoint-every", "DURATION|never", sandbox_options_.checkpoint_every,
             "Take a snapshot this often while the sandbox runs, and keep the latest (never)");
  add_single(command, "--token-budget", "N", sandbox_options_.token_budget,
             "How many tokens of models the sandbox and its forks may use in all, such as 2M (no limit)");
  return command;
}

CLI::App& CommandLine::with_policy(CLI::App& command, bool file_argument) {
  add_single(command, file_argument ? "POLICY,--policy" : "--policy", "FILE|NAME", sandbox_options_.policy,
             "A policy file, or a saved policy");
  add_repeated(command, "--allow", "RULE", sandbox_options_.allow,
               "Allow [METHODS ]HOST[:PORT][/PATH], GIT-FETCH HOST/REPO, GIT-PUSH HOST/REPO#REFS, "
               "tcp://HOST:PORT, a CIDR, @apt, @pip or @npm");
  add_repeated(command, "--ask", "RULE", sandbox_options_.ask,
               "Hold matching requests until someone approves them");
  add_repeated(command, "--deny", "RULE", sandbox_options_.deny,
               "Refuse what matches, whatever else allows it");
  add_repeated(command, "--secret", "[VAR=]NAME[@RULE]", sandbox_options_.secrets,
               "Let the sandbox use a stored secret");
  command
      .add_option("--host-port", sandbox_options_.host_ports,
                  "Open this port of the host's loopback, as host.airlock.internal:PORT")
      ->type_name("PORT")
      ->allow_extra_args(false);
  command.add_flag(
      "--allow-provider-tools", sandbox_options_.allow_provider_tools,
      "Let a model's provider search, fetch URLs, run code and connect to MCP servers for the sandbox");
  return command;
}

CLI::App& CommandLine::with_size(CLI::App& command, SizeOptions& size) {
  add_single(command, "--cpus", "N", size.cpus, "CPUs (1)");
  add_single(command, "-m,--memory", "SIZE", size.memory, "Memory (1G)");
  add_single(command, "--disk", "SIZE", size.disk, "Room for changed files (8G)");
  return command;
}

CLI::App& CommandLine::with_template_options(CLI::App& command) {
  add_single(command, "--start", "COMMAND", template_.start,
             "Run this before taking the snapshot that sandboxes start from (the image's CMD, if --ready or "
             "--ready-port is given)");
  add_single(command, "--ready-port", "PORT", template_.ready_port,
             "The template is ready once this port is open");
  add_single(command, "--ready", "COMMAND", template_.ready,
             "The template is ready once this command succeeds");
  add_single(command, "--start-timeout", "DURATION", template_.start_timeout,
             "How long the template may take to become ready (5m)");
  return with_size(command, template_.size);
}

CLI::App& CommandLine::with_variables(CLI::App& command) {
  add_repeated(command, "-e,--env", "NAME[=VALUE]", sandbox_options_.env, "A variable for every command");
  add_repeated(command, "--env-file", "FILE", sandbox_options_.env_files,
               "A file of NAME=VALUE lines, for every command");
  return command;
}

CLI::App& CommandLine::with_wait(CLI::App& command) {
  add_single(command, "--wait", "DURATION", sandbox_options_.wait,
             "If the host or the quota is full, wait up to this long for room");
  return command;
}

CLI::App& CommandLine::with_create_options(CLI::App& command) {
  add_single(command, "--template", "NAME", create_.template_name,
             "The template or snapshot to start from (base)");
  add_single(command, "--image", "IMAGE", create_.image,
             "A container image to start from, imported if need be");
  command.get_option("--image")->excludes("--template");
  with_size(with_naming(command), create_.size);
  with_wait(with_variables(command));
  add_repeated(command, "--copy", "SRC:DST", create_.copies, "Copy a file or folder in");
  add_repeated(command, "--volume", "NAME:PATH[:ro]", create_.volumes,
               "Mount a volume, for writing or with :ro for reading");
  add_single(command, "--repo", "DIR", create_.repo, "Bring a git repository in, at /workspace");
  with_lifetime(with_policy(command));
  command.add_flag("--cold", create_.cold, "Boot afresh, instead of restoring a snapshot");
  return command;
}

CLI::App& CommandLine::with_default_user(CLI::App& command, const std::string& usual) {
  add_single(command, "-u,--user", "USER[:GROUP]", create_.user,
             "Who commands run as, and who owns what is copied in (" + usual + ")");
  return command;
}

CLI::App& CommandLine::with_account_options(CLI::App& command) {
  add_single(command, "-u,--user", "USER[:GROUP]", exec_.user, "Who to run as (the image's USER, or root)");
  add_single(command, "-w,--workdir", "DIR", exec_.workdir,
             "Where to start (the image's WORKDIR, or the user's home)");
  return command;
}

CLI::App& CommandLine::with_exec_options(CLI::App& command) {
  CLI::Option* interactive = command.add_flag("-i,--interactive", exec_.interactive,
                                              "Pass on standard input even if it is a terminal");
  command.add_flag("-n,--no-stdin", exec_.no_stdin, "Leave standard input unread")->excludes(interactive);
  command.add_flag("-t,--tty", exec_.tty, "Give the command a terminal");
  add_single(with_account_options(command), "--timeout", "DURATION", exec_.timeout,
             "Kill it after this long, such as 30s");
  command.add_option("COMMAND", exec_.argv, "The program and its arguments, after --");
  return command;
}

CLI::App& CommandLine::with_quota(CLI::App& command) {
  command.add_option("NAME", name_, "The project's name")->required();
  add_single(command, "--sandboxes", "N|none", quota_.sandboxes, "The most sandboxes, in any state");
  add_single(command, "--cpus", "N|none", quota_.cpus,
             "The most CPUs, in total, of running and paused sandboxes");
  add_single(command, "-m,--memory", "SIZE|none", quota_.memory,
             "The most memory, in total, of running and paused sandboxes");
  add_single(command, "--disk", "SIZE|none", quota_.disk,
             "The most disk, for sandboxes, snapshots, templates and volumes");
  return command;
}

CLI::App& CommandLine::with_storage_options(CLI::App& command) {
  const auto choose = [this](const std::string& size) { setup_.storage.pool_mib = parse_size_mib(size); };
  command
      .add_option_function<std::string>("--storage-pool", choose,
                                        "Keep a new state folder's disks in an XFS image of this size")
      ->type_name("SIZE");
  command
      .add_flag("--no-storage-pool", setup_.storage.no_pool,
                "Do not create an XFS image, even if the filesystem has no reflinks")
      ->excludes("--storage-pool");
  return command;
}

}  // namespace airlock::cli
