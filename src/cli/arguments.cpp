// The only file that uses CLI11, which is slow to compile.
#include "cli/arguments.h"

#include <csignal>

#include <CLI/CLI.hpp>

#include "base/units.h"
#include "cli/actions.h"
#include "cli/output.h"

namespace airlock::cli {
namespace {

// As with Docker: the commands that pass on another program's status keep the usual ones free for it.
constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;
constexpr int kUsage = 2;

// An option that takes one value each time it is given.
void add_repeated(CLI::App& command, const std::string& name, const std::string& value, Strings& target,
                  const std::string& help) {
  command.add_option(name, target, help)->type_name(value)->allow_extra_args(false);
}

template <class Target>
void add_single(CLI::App& command, const std::string& name, const std::string& value, Target& target,
                const std::string& help) {
  command.add_option(name, target, help)->type_name(value);
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "airlock " AIRLOCK_VERSION);
    app_.require_subcommand(0, 1);
    add_sandbox_commands();
    add_state_commands();
    add_snapshot_commands();
    add_template_commands();
    add_process_commands();
    add_bridge_commands();
    add_policy_commands();
    add_approval_commands();
    add_secret_commands();
    add_client_commands();
    add_host_commands();
  }

  int run(int argc, char** argv) {
    const std::string_view name = argc > 1 ? argv[1] : "";
    const bool relays_status = name == "run" || name == "exec" || name == "shell";
    try {
      // What follows "--" is another program's. CLI11 would read brackets in it as lists.
      char** const separator =
          relays_status ? std::find(argv, argv + argc, std::string_view("--")) : argv + argc;
      app_.parse(static_cast<int>(separator - argv), argv);
      if (separator != argv + argc) {
        if (!exec_.argv.empty()) fail(Code::invalid_request, "unexpected {} before --", quote(exec_.argv[0]));
        exec_.argv.assign(separator + 1, argv + argc);
      }
      if (action_) return action_();
      std::cerr << app_.help();
      return kUsage;
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      complain(std::string(error.what()) + "; see --help");
      return relays_status ? kOwnFailure : kUsage;
    } catch (const std::exception&) {
      const Error error = as_error(std::current_exception());
      // Whoever was reading our output has had enough.
      if (error.system_error() == EPIPE) return 128 + SIGPIPE;
      complain(error.what());
      if (error.code() == Code::program_not_found) return kNotFound;
      if (error.code() == Code::program_not_executable) return kCannotRun;
      return relays_status ? kOwnFailure : 1;
    }
  }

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

  CLI::App& with_sandbox(CLI::App& command) {
    command.add_option("SANDBOX", sandbox_, "The sandbox's id or name")->required();
    return command;
  }

  CLI::App& with_format(CLI::App& command) {
    CLI::Option* json = command.add_flag("--json", format_.json, "Print JSON");
    command.add_flag("-q,--quiet", format_.quiet, "Print only the first column")->excludes(json);
    return command;
  }

  CLI::App& with_naming(CLI::App& command) {
    add_single(command, "--name", "NAME", traits_.name, "A name that works wherever the id does");
    add_repeated(command, "-l,--label", "KEY=VALUE", traits_.labels, "A label to find it by");
    return command;
  }

  CLI::App& with_lifetime(CLI::App& command) {
    add_single(command, "--idle-timeout", "DURATION|never", traits_.idle_timeout,
               "How long it may be idle (15m)");
    add_single(command, "--on-idle", "suspend|remove", traits_.on_idle, "What happens then (suspend)");
    add_single(command, "--activity", "commands|traffic", traits_.activity,
               "Whether running commands keep it awake, or only calls and port traffic (commands)");
    add_single(command, "--ttl", "DURATION|never", traits_.ttl, "A deadline, this long from now (never)");
    add_single(command, "--on-deadline", "suspend|remove", traits_.on_deadline,
               "What happens then (suspend)");
    return command;
  }

  CLI::App& with_policy(CLI::App& command, bool file_argument = false) {
    add_single(command, file_argument ? "POLICY,--policy" : "--policy", "FILE|NAME", traits_.policy,
               "A policy file, or a saved policy");
    add_repeated(command, "--allow", "RULE", traits_.allow,
                 "Allow [METHODS ]HOST[:PORT][/PATH], tcp://HOST:PORT, a CIDR, @apt, @pip or @npm");
    add_repeated(command, "--ask", "RULE", traits_.ask, "Hold what matches until someone approves it");
    add_repeated(command, "--deny", "RULE", traits_.deny, "Refuse what matches, whatever else allows it");
    add_repeated(command, "--secret", "[VAR=]NAME[@RULE]", traits_.secrets, "Let it use a stored secret");
    return command;
  }

  static CLI::App& with_size(CLI::App& command, SizeOptions& size) {
    add_single(command, "--cpus", "N", size.cpus, "CPUs (1)");
    add_single(command, "-m,--memory", "SIZE", size.memory, "Memory (1G)");
    add_single(command, "--disk", "SIZE", size.disk, "Room for changed files (8G)");
    return command;
  }

  CLI::App& with_template_options(CLI::App& command) {
    add_single(command, "--start", "COMMAND", template_.start,
               "Run this before the snapshot that sandboxes start from (with a check: the image's CMD)");
    add_single(command, "--ready-port", "PORT", template_.ready_port, "It is ready once this port is open");
    add_single(command, "--ready", "COMMAND", template_.ready, "It is ready once this succeeds");
    add_single(command, "--start-timeout", "DURATION", template_.start_timeout,
               "How long that may take (5m)");
    return with_size(command, template_.size);
  }

  CLI::App& with_create_options(CLI::App& command) {
    add_single(command, "--template", "NAME", create_.template_name,
               "The template or snapshot to start from (base)");
    add_single(command, "--image", "IMAGE", create_.image,
               "A container image to start from, imported if need be");
    command.get_option("--image")->excludes("--template");
    with_size(with_naming(command), create_.size);
    add_repeated(command, "-e,--env", "NAME[=VALUE]", create_.env, "A variable for every command");
    add_repeated(command, "--copy", "SRC:DST", create_.copies, "Copy a file or folder in");
    add_single(command, "--repo", "DIR", create_.repo, "Bring a git repository in, at /workspace");
    with_lifetime(with_policy(command));
    command.add_flag("--cold", create_.cold, "Boot afresh, instead of restoring a snapshot");
    return command;
  }

  CLI::App& with_account_options(CLI::App& command) {
    add_single(command, "-u,--user", "USER[:GROUP]", exec_.user, "Who to run as (the image's USER, or root)");
    add_single(command, "-w,--workdir", "DIR", exec_.workdir,
               "Where to start (the image's WORKDIR, or the user's home)");
    return command;
  }

  CLI::App& with_exec_options(CLI::App& command) {
    CLI::Option* interactive = command.add_flag("-i,--interactive", exec_.interactive,
                                                "Pass on standard input even if it is a terminal");
    command.add_flag("-n,--no-stdin", exec_.no_stdin, "Leave standard input unread")->excludes(interactive);
    command.add_flag("-t,--tty", exec_.tty, "Give the command a terminal");
    add_single(with_account_options(command), "--timeout", "DURATION", exec_.timeout,
               "Kill it after this long, such as 30s");
    command.add_option("COMMAND", exec_.argv, "The program and its arguments, after --");
    return command;
  }

  void add_sandbox_commands() {
    auto& run = add(app_, "run", "Create a sandbox, run a command in it, and remove it",
                    [this] { return cli::run(create_, exec_, keep_); });
    with_exec_options(with_create_options(run))
        .add_flag("--keep", keep_, "Leave the sandbox running afterwards");
    add_single(with_create_options(
                   add(app_, "create", "Create a sandbox, and print its id", [this] { create(create_); })),
               "--idempotency-key", "TEXT", create_.idempotency_key,
               "A retry with the same key makes no second one");

    auto& ls = with_format(
        add(app_, "ls", "List sandboxes", [this] { list_sandboxes(format_, names_, value_, tree_); }));
    add_repeated(ls, "-l,--label", "KEY[=VALUE]", names_, "Only those with this label");
    add_single(ls, "--state", "STATE", value_, "Only those in this state");
    ls.add_flag("--tree", tree_, "Draw each under the one that it came from")
        ->excludes("--json")
        ->excludes("--quiet");
    auto& update = with_lifetime(
        with_naming(with_sandbox(add(app_, "update", "Change a sandbox's name, labels or lifetime",
                                     [this] { cli::update(sandbox_, traits_, names_); }))));
    add_repeated(update, "--unset-label", "KEY", names_, "Remove a label");
    with_sandbox(add(app_, "inspect", "Describe a sandbox, in JSON", [this] {
      inspect(sandbox_);
    })).add_flag("--json", format_.json, "It always is");
    add(app_, "rm", "Remove sandboxes", [this] { return remove_sandboxes(names_); })
        .add_option("SANDBOX", names_, "Ids or names")
        ->required();
    auto& audit = with_format(add(app_, "audit", "Show a sandbox's traffic, commands and changes of policy",
                                  [this] { cli::audit(sandbox_, format_, follow_); }));
    audit.add_option("SANDBOX", sandbox_,
                     "Its id or name, also once it is removed. With none, the project's log");
    audit.add_flag("-f,--follow", follow_, "Go on until the sandbox ends");

    auto& cp = add(app_, "cp", "Copy a file or folder into or out of a sandbox",
                   [this] { copy(name_, destination_, exec_.user); });
    cp.add_option("SRC", name_, "PATH or SANDBOX:PATH; end it with /. for a folder's contents")->required();
    cp.add_option("DST", destination_, "SANDBOX:PATH or PATH")->required();
    add_single(cp, "-u,--user", "USER[:GROUP]", exec_.user,
               "Who reads or owns the files in the sandbox (root)");
  }

  void add_state_commands() {
    const auto add_change = [&](const std::string& name, const std::string& help) -> CLI::App& {
      auto& command = add(app_, name, help, [this, name] { return change_state(names_, name, cold_); });
      command.add_option("SANDBOX", names_, "Ids or names")->required();
      return command;
    };
    add_change("pause", "Stop sandboxes' CPUs, and keep their memory");
    add_change("suspend", "Write sandboxes to the disk, and free their memory");
    add_change("resume", "Undo a pause or a suspend")
        .add_flag("--cold", cold_, "Boot a suspended or dead one from its disk, and lose its memory");

    auto& fork = with_sandbox(add(app_, "fork", "Make live copies of a sandbox, and print their ids",
                                  [this] { return cli::fork(sandbox_, count_, traits_, format_.json); }));
    fork.add_option("-n,--count", count_, "How many (1); several are named NAME-1, NAME-2...")
        ->check(CLI::Range(1, 256));
    with_lifetime(with_policy(with_naming(fork)));
    fork.add_flag("--no-network", traits_.no_network, "Inherit no rule and no secret");
    fork.add_flag("--json", format_.json, "Print each result as JSON");

    auto& rollback = with_sandbox(add(app_, "rollback", "Return a sandbox to a snapshot",
                                      [this] { roll_back(sandbox_, name_, cold_); }));
    rollback.add_option("SNAPSHOT", name_, "The snapshot's id or name")->required();
    rollback.add_flag("--cold", cold_, "Boot the snapshot's disk, without its memory");
    with_format(with_sandbox(add(app_, "diff", "List the files that a sandbox has added, changed and deleted",
                                 [this] { diff(sandbox_, format_); })));
  }

  void add_snapshot_commands() {
    CLI::App& snapshot = *app_.add_subcommand("snapshot", "Keep a sandbox's memory, processes and disk")
                              ->require_subcommand(1);
    auto& create = with_sandbox(add(snapshot, "create", "Capture a sandbox, and print the snapshot's id",
                                    [this] { create_snapshot(sandbox_, traits_); }));
    auto& ls = with_format(
        add(snapshot, "ls", "List snapshots", [this] { list_snapshots(format_, names_, sandbox_); }));
    ls.add_option("SANDBOX", sandbox_, "Only those of this sandbox");
    add_repeated(ls, "-l,--label", "KEY[=VALUE]", names_, "Only those with this label");
    add(snapshot, "rm", "Remove snapshots", [this] { return remove_snapshots(names_); })
        .add_option("SNAPSHOT", names_, "Ids or names")
        ->required();
    auto& out = add(snapshot, "export", "Write a snapshot as one file",
                    [this] { export_snapshot(name_, value_.value_or("-")); });
    out.add_option("SNAPSHOT", name_, "The snapshot's id or name")->required();
    add_single(out, "FILE,-o,--output", "FILE", value_, "Where to (standard output)");
    auto& in = add(snapshot, "import", "Read such a file, and print the new snapshot's id",
                   [this] { import_snapshot(value_.value_or("-"), traits_); });
    add_single(in, "FILE,-i,--input", "FILE", value_, "Where from (standard input)");
    for (CLI::App* command : {&create, &in})
      add_single(with_naming(*command), "--ttl", "DURATION", traits_.ttl, "Remove it after this long");
  }

  void add_template_commands() {
    CLI::App& group =
        *app_.add_subcommand("template", "Make what sandboxes start from")->require_subcommand(1);
    auto& in = add(group, "import", "Make a template of a container image, and print its name",
                   [this] { import_template(name_, template_); });
    in.add_option("IMAGE", name_,
                  "[REGISTRY/]NAME[:TAG], or the path of an OCI layout or a docker save archive")
        ->required();
    add_single(in, "-t,--tag,--name", "NAME", template_.name, "The template's name (the image's)");
    add_single(in, "-u,--username", "USER", template_.username,
               "Log in, with the password from standard input");
    with_template_options(in);

    auto& build = add(group, "build", "Make a template from a Dockerfile, and print its name",
                      [this] { build_template(name_, template_, build_, traits_); });
    build.add_option("DIR", name_, "The folder that COPY takes from")->required();
    add_single(build, "-t,--tag,--name", "NAME", template_.name, "The template's name");
    build.get_option("--tag")->required();
    add_single(build, "-f,--file", "FILE", build_.file,
               "The Dockerfile; - is standard input (DIR/Dockerfile)");
    add_repeated(build, "--build-arg", "NAME[=VALUE]", build_.args, "The value of an ARG");
    add_single(build, "--target", "STAGE", build_.target, "The stage to build (the last)");
    build.add_flag("--no-cache", build_.no_cache, "Run every step again");
    build.add_flag("--pull", build_.pull, "Look for newer images in their registries");
    add_single(build, "-u,--username", "USER@REGISTRY", template_.username,
               "Log in, with the password from standard input");
    with_template_options(with_policy(build));

    with_format(add(group, "ls", "List templates", [this] { list_templates(format_); }));
    add(group, "inspect", "Describe a template, in JSON", [this] { inspect_template(name_); })
        .add_option("NAME", name_, "Its name")
        ->required();
    add(group, "rm", "Remove templates; their sandboxes and snapshots stay",
        [this] { return remove_templates(names_); })
        .add_option("NAME", names_, "Their names")
        ->required();

    with_format(add(app_, "df", "Show what takes up room", [this] {
      show_storage(format_, all_);
    })).add_flag("-v,--verbose", all_, "List each item");
    auto& prune = add(app_, "prune", "Free what nothing uses", [this] { cli::prune(all_, format_.json); });
    prune.add_flag("-a,--all", all_, "Also empty the caches of build steps and boot snapshots");
    prune.add_flag("--json", format_.json, "Print what was removed, as JSON");
  }

  void add_bridge_commands() {
    auto& port = with_sandbox(
        add(app_, "port", "Reach a server in a sandbox", [this] { cli::port(sandbox_, name_, port_); }));
    port.add_option("PORT", name_, "Its port, or LOCAL:PORT")->required();
    port.add_flag("--url", port_.url, "Print a preview URL, instead of passing on local connections");
    port.add_flag("--public", port_.make_public, "The same, for anyone who has the URL");
    port.add_flag("--private", port_.make_private, "The same, and have a public one need a token again")
        ->excludes("--public");
    add_single(port, "--expires", "DURATION", port_.expires, "How long the URL's token works (1h)");
    port.get_option("--expires")->excludes("--public");
    port.add_flag("--close", port_.close, "Close the preview, and void its tokens")
        ->excludes("--url", "--public", "--private", "--expires");

    auto& pull = with_sandbox(add(app_, "pull", "Bring a sandbox's work back as a local branch",
                                  [this] { cli::pull(sandbox_, pull_); }));
    pull.add_option("BRANCH", pull_.branch, "Its name (airlock/SANDBOX)");
    add_single(pull, "--repo", "DIR", pull_.repo, "The local repository (.)");
    add_single(pull, "-w,--workdir", "DIR", pull_.workdir, "The one in the sandbox (where --repo put it)");
    pull.add_flag("-f,--force", pull_.force, "Replace a branch that has other commits");
  }

  void add_process_commands() {
    auto& exec = with_exec_options(with_sandbox(
        add(app_, "exec", "Run a command in a sandbox", [this] { return cli::exec(sandbox_, exec_); })));
    exec.add_flag("-d,--detach", exec_.detach, "Print the command's id, and do not wait");
    add_repeated(exec, "-e,--env", "NAME[=VALUE]", exec_.env, "A variable for this command");
    add_single(exec, "--idempotency-key", "TEXT", exec_.idempotency_key,
               "A retry with the same key attaches to the first run");
    with_account_options(with_sandbox(
        add(app_, "shell", "Open a shell in a sandbox", [this] { return shell(sandbox_, exec_); })));
    with_format(with_sandbox(
        add(app_, "ps", "List a sandbox's commands", [this] { list_commands(sandbox_, format_); })));

    auto& logs = with_sandbox(add(app_, "logs", "Print a command's output",
                                  [this] { cli::logs(sandbox_, name_, offset_, follow_); }));
    logs.add_option("COMMAND", name_, "The command's id")->required();
    logs.add_flag("-f,--follow", follow_, "Go on until the command ends");
    add_single(logs, "--offset", "BYTES", offset_, "Skip this much");
    auto& kill = with_sandbox(add(app_, "kill", "Signal a command and all its descendants",
                                  [this] { cli::kill(sandbox_, name_, value_.value_or("KILL")); }));
    kill.add_option("COMMAND", name_, "The command's id")->required();
    add_single(kill, "-s,--signal", "SIGNAL", value_, "Which signal (KILL)");
  }

  void add_policy_commands() {
    CLI::App& policy =
        *app_.add_subcommand("policy", "Show and change what sandboxes may reach")->require_subcommand(1);
    auto& show = with_sandbox(add(policy, "show", "Print a sandbox's policy, as a policy file",
                                  [this] { show_policy(sandbox_, named_, format_.json); }));
    show.add_flag("--saved", named_, "Take the name for that of a saved policy");
    auto& set = with_policy(
        with_sandbox(add(policy, "set", "Replace a sandbox's policy, also for its open connections",
                         [this] { set_policy(sandbox_, traits_, add_); })),
        true);
    set.add_flag("--add", add_, "Add to the policy that it has");
    auto& explain =
        with_sandbox(add(policy, "explain", "Say what would become of a request, without sending it",
                         [this] { explain_policy(sandbox_, names_, format_.json); }));
    explain.add_option("REQUEST", names_, "[METHOD] URL")->required()->expected(1, 2);
    auto& suggest = with_sandbox(add(policy, "suggest", "Make a tight policy file from a sandbox's traffic",
                                     [this] { suggest_policy(sandbox_, format_.json); }));
    for (CLI::App* command : {&show, &explain, &suggest})
      command->add_flag("--json", format_.json, "Print JSON");

    add(policy, "check", "Read a policy file, and print what it means", [this] { check_policy(name_); })
        .add_option("FILE", name_, "TOML or JSON; - is standard input")
        ->required();
    auto& save = add(policy, "save", "Store a policy under a name", [this] { save_policy(name_, traits_); });
    save.add_option("NAME", name_, "For --policy NAME")->required();
    for (CLI::App* command : {&set, &with_policy(save, true)})
      command->add_flag("--no-network", traits_.no_network, "With no other option, allow nothing");
    with_format(add(policy, "ls", "List saved policies", [this] { list_policies(format_); }));
    add(policy, "rm", "Remove saved policies", [this] { return remove_policies(names_); })
        .add_option("NAME", names_, "Their names")
        ->required();
  }

  void add_approval_commands() {
    auto& approvals = with_format(add(app_, "approvals", "Show the requests that wait for an approval",
                                      [this] { list_approvals(sandbox_, format_, follow_); }));
    approvals.add_option("SANDBOX", sandbox_, "Only those of this sandbox");
    approvals.add_flag("-f,--follow", follow_, "Go on, and show each as it comes");
    auto& approve = add(app_, "approve", "Let waiting requests out",
                        [this] { return cli::approve(names_, add_, value_); });
    approve.add_flag("--always", add_, "Also allow the same method and path from now on");
    add_single(approve, "--rule", "RULE", value_, "Also allow all that this matches from now on");
    auto& deny = add(app_, "deny", "Refuse waiting requests", [this] { return cli::deny(names_); });
    for (CLI::App* command : {&approve, &deny})
      command->add_option("REQUEST", names_, "Their ids")->required();
  }

  void add_secret_commands() {
    CLI::App& secret = *app_.add_subcommand("secret", "Store keys that sandboxes can use but not read")
                            ->require_subcommand(1);
    auto& set = add(secret, "set", "Store a secret, with its value from standard input",
                    [this] { set_secret(name_, secret_); });
    set.add_option("NAME", name_, "The secret's name")->required();
    add_repeated(set, "--for", "RULE", secret_.rules, "Where the value may ever go");
    set.get_option("--for")->required();
    add_repeated(set, "--header", "NAME", secret_.headers, "Another header that may carry it");
    add_repeated(set, "--query", "NAME", secret_.query, "A query parameter that may carry it");
    add_single(set, "--inject", "HEADER", secret_.inject,
               "Add this to requests that lack it, as in 'Authorization: Bearer {}'");
    set.add_flag("--allow-other-credentials", secret_.allow_other_credentials,
                 "Let its hosts be sent other keys too");
    add_single(set, "--from-file", "FILE", secret_.file,
               "Have the daemon read the value there, and follow changes");
    add_single(set, "--from-command", "COMMAND", secret_.command,
               "Have the daemon run this in a shell, for each value");
    add_single(set, "--expires", "DURATION", secret_.expires,
               "How long each value from the command is good for");
    set.get_option("--from-command")->excludes("--from-file")->needs("--expires");
    set.get_option("--expires")->needs("--from-command");
    with_format(add(secret, "ls", "List secrets, without their values", [this] { list_secrets(format_); }));
    add(secret, "rm", "Remove secrets", [this] { return remove_secrets(names_); })
        .add_option("NAME", names_, "Their names")
        ->required();

    CLI::App& key =
        *app_.add_subcommand("key", "Manage the API keys that TCP clients need")->require_subcommand(1);
    add_single(add(key, "create", "Make a key, and print it this once", [this] { create_key(value_); }),
               "NAME,--name", "TEXT", value_, "What it is for");
    with_format(add(key, "ls", "List keys", [this] { list_keys(format_); }));
    add(key, "rm", "Remove keys", [this] { return remove_keys(names_); })
        .add_option("KEY", names_, "Their ids or names")
        ->required();
  }

  void add_client_commands() {
    auto& mcp = with_create_options(
        add(app_, "mcp", "Give a model sandboxes, as an MCP server on standard input and output",
            [this] { mcp::serve(create_, mcp_); }));
    mcp.add_option("--max-sandboxes", mcp_.max_sandboxes, "How many it may have at once (8)")
        ->check(CLI::Range(1, 256));
    mcp.add_flag("--keep", mcp_.keep, "Leave its sandboxes and snapshots when it ends");

    CLI::App& env = *app_.add_subcommand("env", "Print the variables that point other clients here")
                         ->require_subcommand(1);
    add(env, "e2b", "For E2B's SDKs: eval \"$(airlock env e2b)\"", [this] {
      print_e2b_environment(format_.json);
    }).add_flag("--json", format_.json, "Print JSON");
  }

  void add_host_commands() {
    auto& setup = add(app_, "setup", "Check the host and build the base template", [this] {
      if (value_) setup_.base.from = *value_;
      if (!name_.empty()) setup_.storage.pool_mib = parse_size_mib(name_);
      cli::setup(setup_);
    });
    add_single(setup, "--mirror", "URL", setup_.base.mirror, "The Debian mirror to use (the host's own)");
    add_single(setup, "--from", "DIR", value_, "Copy from another state folder, with no download");
    add_single(setup, "--firecracker-url", "URL", setup_.firecracker.url,
               "Download Firecracker's release archive from here");
    add_single(setup, "--firecracker-sha256", "HEX", setup_.firecracker.sha256,
               "Its checksum, if it is not the pinned release");
    setup.get_option("--firecracker-sha256")->needs("--firecracker-url");
    setup.add_flag("--no-firecracker", setup_.no_firecracker, "Do not download Firecracker")
        ->excludes("--firecracker-url");
    add_single(setup, "--storage-pool", "SIZE", name_,
               "Keep a new state folder's disks in an XFS image of this size");
    setup.add_flag("--no-storage-pool", setup_.storage.no_pool, "Make no such image, even without reflinks")
        ->excludes("--storage-pool");
    setup.add_flag("--rebuild", setup_.base.rebuild, "Build again, with the latest packages");
    add(app_, "doctor", "Check the host, and say how to fix it", [this] {
      return doctor(format_.json);
    }).add_flag("--json", format_.json, "Print JSON");

    auto& serve = add(app_, "serve", "Run the daemon in the foreground", [this] { cli::serve(serve_); });
    add_single(serve, "--listen", "ADDR:PORT", serve_.listen,
               "Also serve the API on TCP, to holders of a key");
    add_single(serve, "--preview-url", "URL", serve_.preview_url,
               "What the names of previews end in (http://localhost:PORT)");
    serve.get_option("--preview-url")->needs("--listen");
    add_repeated(serve, "--dns", "ADDR[:PORT]", serve_.dns,
                 "Resolve allowed names here (the host's own servers)");
    add_repeated(serve, "--upstream-ca", "FILE", serve_.upstream_ca,
                 "Also trust these authorities for origins");
    add_repeated(serve, "--allow-private", "CIDR", serve_.allow_private,
                 "Let allowed names resolve into this range");
    add_single(serve, "--ceiling", "FILE|none", serve_.ceiling,
               "A policy file that no sandbox can exceed (the last one given)");
    add_single(serve, "--proxy", "URL|none", serve_.proxy,
               "Send all traffic through this HTTP proxy (HTTPS_PROXY)");
    add_single(serve, "--no-proxy", "LIST", serve_.no_proxy,
               "Names and ranges to reach without it (NO_PROXY)");
    serve.add_flag("--proxy-any-host", serve_.proxy_any_host,
                   "Allow '*' through it, though its addresses are unchecked");
    add_single(serve, "--audit-retention", "DURATION|forever", serve_.audit_retention,
               "How long a removed sandbox's audit log is kept (30d)");
    serve.add_option("--pool", serve_.pool, "The most guests to keep ready for creates (2)")
        ->type_name("N")
        ->envname("AIRLOCK_POOL")
        ->check(CLI::Range(0, 1024));
    add_single(serve, "--engine", "NAME", serve_.engine,
               "firecracker, qemu-kvm or qemu-emulated (the best that works)");
    serve.add_flag("--require-kvm", serve_.require_kvm, "Refuse to fall back to an emulated CPU");
    add_single(serve, "--emulated-cpu", "MODEL", serve_.emulated_cpu,
               "QEMU's model of CPU, where one is emulated");
    add_single(serve, "--disk-rate", "SIZE", serve_.disk_rate,
               "Limit each sandbox's disk to this much a second");
    add_single(serve, "--network-rate", "SIZE", serve_.network_rate,
               "Limit each sandbox's traffic to this much a second, each way");
    add_single(serve, "--max-image-size", "SIZE", serve_.max_image_size,
               "The most that an image may unpack to (32G)");
    add(app_, "stop", "End the daemon; sandboxes go on", stop);
  }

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
  bool follow_ = false;
  bool keep_ = false;
  bool add_ = false;
  bool named_ = false;
  bool cold_ = false;
  bool tree_ = false;
  bool all_ = false;
  uint32_t count_ = 1;
  ListOptions format_;
  CreateOptions create_;
  TraitOptions& traits_ = create_.traits;
  TemplateOptions template_;
  BuildOptions build_;
  PortOptions port_;
  PullOptions pull_;
  ExecOptions exec_;
  SecretOptions secret_;
  McpOptions mcp_;
  daemon::SetupOptions setup_;
  daemon::ServeOptions serve_;
};

}  // namespace

int run_command_line(int argc, char** argv) { return CommandLine().run(argc, argv); }

}  // namespace airlock::cli
