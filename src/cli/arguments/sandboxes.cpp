// The commands that make, change and work in sandboxes.
#include "cli/arguments/command_line.h"
#include "cli/session/connect.h"

namespace airlock::cli {

void CommandLine::add_sandbox_commands() {
  auto& run = add(app_, "run", "Create a sandbox, run a command in it, and remove it",
                  [this] { return cli::run(create_, exec_, keep_); });
  with_exec_options(with_create_options(run))
      .add_flag("--keep", keep_, "Leave the sandbox running afterwards");
  add_single(with_default_user(with_create_options(
                 add(app_, "create", "Create a sandbox, and print its id", [this] { create(create_); }))),
             "--idempotency-key", "TEXT", create_.idempotency_key,
             "A retry with the same key does not create a second sandbox");

  auto& ls = with_format(
      add(app_, "ls", "List sandboxes", [this] { list_sandboxes(format_, names_, value_, tree_); }));
  add_repeated(ls, "-l,--label", "KEY[=VALUE]", names_, "Only those with this label");
  add_single(ls, "--state", "STATE", value_, "Only those in this state");
  ls.add_flag("--tree", tree_, "Show each sandbox under the one that it came from")
      ->excludes("--json")
      ->excludes("--quiet");
  auto& update = with_lifetime(
      with_naming(with_sandbox(add(app_, "update", "Change a sandbox's name, labels or lifetime",
                                   [this] { cli::update(sandbox_, sandbox_options_, names_); }))));
  add_repeated(update, "--unset-label", "KEY", names_, "Remove a label");
  with_sandbox(add(app_, "inspect", "Describe a sandbox, in JSON", [this] {
    inspect(sandbox_);
  })).add_flag("--json", format_.json, "Print JSON, which is already the default");
  auto& rm = add(app_, "rm", "Remove sandboxes",
                 [this] { return remove_sandboxes(names_, sandbox_options_.labels, force_); });
  rm.add_option("SANDBOX", names_, "Ids or names");
  add_repeated(rm, "-l,--label", "KEY[=VALUE]", sandbox_options_.labels, "Remove all that have this label");
  rm.get_option("--label")->excludes("SANDBOX");
  rm.add_flag("-f,--force", force_, "Do not ask about work that was never pulled");
  auto& audit = with_format(add(app_, "audit", "Show a sandbox's traffic, and all that was done with it",
                                [this] { cli::audit(sandbox_, audit_, format_, follow_); }));
  audit.add_option("SANDBOX", sandbox_,
                   "The sandbox's id or name, even after its removal. If omitted, show the project's own log "
                   "or, with a filter, search all of the project's logs");
  add_single(audit, "--since", "DURATION|TIME", audit_.since,
             "Only records since then, such as 2h or 2026-03-01");
  audit.add_flag("--denied", audit_.denied, "Only refusals");
  add_repeated(audit, "-l,--label", "KEY[=VALUE]", audit_.labels,
               "Only sandboxes with this label, removed ones too");
  audit.add_flag("-a,--all", audit_.all, "The logs of the project and of all its sandboxes");
  for (const char* name : {"--label", "--all"}) audit.get_option(name)->excludes("SANDBOX");
  audit.add_flag("-f,--follow", follow_, "Keep showing new records until the sandbox ends");

  auto& cp = add(app_, "cp", "Copy a file or folder into or out of a sandbox or a volume",
                 [this] { copy(name_, destination_, exec_.user); });
  cp.add_option("SRC", name_, "PATH, SANDBOX:PATH or VOLUME:PATH; end it with /. for a folder's contents")
      ->required();
  cp.add_option("DST", destination_, "SANDBOX:PATH, VOLUME:PATH or PATH")->required();
  add_single(cp, "-u,--user", "USER[:GROUP]", exec_.user,
             "Who reads or owns the files in the sandbox (root)");
}

void CommandLine::add_state_commands() {
  const auto add_change = [&](const std::string& name, const std::string& help, auto action) -> CLI::App& {
    auto& command = add(app_, name, help, action);
    command.add_option("SANDBOX", names_, "Ids or names")->required();
    return command;
  };
  add_change("pause", "Stop sandboxes' CPUs, and keep their memory",
             [this] { return call_for_each(api::kPauseSandbox, names_); });
  add_change("suspend", "Write sandboxes to the disk, and free their memory",
             [this] { return call_for_each(api::kSuspendSandbox, names_); });
  with_wait(add_change("resume", "Undo a pause or a suspend", [this] {
    return resume(names_, sandbox_options_, cold_);
  })).add_flag("--cold", cold_, "Boot a suspended or dead sandbox from its disk, discarding its memory");

  auto& fork = with_sandbox(add(app_, "fork", "Make live copies of a sandbox, and print their ids", [this] {
    return cli::fork(sandbox_, count_, sandbox_options_, format_.json);
  }));
  fork.add_option("-n,--count", count_, "How many copies (1); several are named NAME-1, NAME-2...")
      ->check(CLI::Range(1, 256));
  with_wait(with_lifetime(with_policy(with_variables(with_naming(fork)))));
  fork.add_flag("--no-network", sandbox_options_.no_network, "Inherit no rule and no secret");
  fork.add_flag("--json", format_.json, "Print each result as JSON");

  auto& rollback =
      with_sandbox(add(app_, "rollback", "Return a sandbox to a snapshot; its volumes stay as they are",
                       [this] { roll_back(sandbox_, name_, cold_); }));
  rollback.add_option("SNAPSHOT", name_, "The snapshot's id or name")->required();
  rollback.add_flag("--cold", cold_, "Boot the snapshot's disk, without its memory");
  with_format(with_sandbox(add(app_, "diff", "List the files that a sandbox has added, changed and deleted",
                               [this] { diff(sandbox_, format_); })));
}

void CommandLine::add_process_commands() {
  auto& exec = with_exec_options(with_sandbox(
      add(app_, "exec", "Run a command in a sandbox", [this] { return cli::exec(sandbox_, exec_); })));
  exec.add_flag("-d,--detach", exec_.detach, "Print the command's id, and do not wait");
  add_repeated(exec, "-e,--env", "NAME[=VALUE]", exec_.env, "A variable for this command");
  add_repeated(exec, "--env-file", "FILE", exec_.env_files, "A file of NAME=VALUE lines, for this command");
  add_single(exec, "--idempotency-key", "TEXT", exec_.idempotency_key,
             "A retry with the same key attaches to the first run");
  with_account_options(with_sandbox(
      add(app_, "shell", "Open a shell in a sandbox", [this] { return shell(sandbox_, exec_); })));
  with_sandbox(add(app_, "attach", "Return to a terminal whose client has gone away", [this] {
    return attach_terminal(sandbox_, value_);
  })).add_option("COMMAND", value_, "The command's id (the newest that has a terminal)");

  with_format(with_sandbox(
      add(app_, "ps", "List a sandbox's commands", [this] { list_commands(sandbox_, format_); })));

  auto& logs = with_sandbox(add(app_, "logs", "Print a command's output",
                                [this] { cli::logs(sandbox_, name_, offset_, follow_); }));
  logs.add_option("COMMAND", name_, "The command's id")->required();
  logs.add_flag("-f,--follow", follow_, "Keep printing output until the command ends");
  add_single(logs, "--offset", "BYTES", offset_, "Skip this many bytes of output");
  auto& kill = with_sandbox(add(app_, "kill", "Signal a command and all its descendants",
                                [this] { cli::kill(sandbox_, name_, value_.value_or("KILL")); }));
  kill.add_option("COMMAND", name_, "The command's id")->required();
  add_single(kill, "-s,--signal", "SIGNAL", value_, "Which signal (KILL)");
}

void CommandLine::add_bridge_commands() {
  auto& port = with_sandbox(
      add(app_, "port", "Reach a server in a sandbox", [this] { cli::port(sandbox_, name_, port_); }));
  port.add_option("PORT", name_, "Its port, or LOCAL:PORT")->required();
  port.add_flag("--url", port_.url, "Print a preview URL, instead of forwarding a local port");
  port.add_flag("--public", port_.make_public, "Print a preview URL that anyone can use without a token");
  port.add_flag("--private", port_.make_private,
                "Print a preview URL, and make a public preview need a token again")
      ->excludes("--public");
  add_single(port, "--ttl", "DURATION", port_.ttl, "How long the URL's token works (1h)");
  port.get_option("--ttl")->excludes("--public");
  port.add_flag("--close", port_.close, "Close the preview, and revoke its tokens")
      ->excludes("--url", "--public", "--private", "--ttl");

  auto& pull = with_sandbox(add(app_, "pull", "Bring a sandbox's work back as a local branch",
                                [this] { cli::pull(sandbox_, pull_); }));
  pull.add_option("BRANCH", pull_.branch, "Its name (airlock/SANDBOX)");
  add_single(pull, "--repo", "DIR", pull_.repo, "The local repository (.)");
  add_single(pull, "-w,--workdir", "DIR", pull_.workdir,
             "The repository in the sandbox (where --repo put it when the sandbox was created)");
  pull.add_flag("-f,--force", pull_.force, "Replace a branch that has other commits");

  auto& push =
      with_sandbox(add(app_, "push", "Send your later commits into a sandbox, without overwriting its work",
                       [this] { cli::push(sandbox_, pull_.branch, pull_.repo); }));
  push.add_option("BRANCH", pull_.branch, "The local branch to send (the one that is checked out)");
  add_single(push, "--repo", "DIR", pull_.repo, "The local repository (.)");
}

}  // namespace airlock::cli
