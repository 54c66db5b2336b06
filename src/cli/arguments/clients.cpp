// The commands that let other people and programs in.
#include "cli/arguments/command_line.h"
#include "cli/session/connect.h"

namespace airlock::cli {

void CommandLine::add_project_commands() {
  CLI::App& project =
      *app_.add_subcommand("project", "Keep teams apart, each within a quota")->require_subcommand(1);
  with_quota(add(project, "create", "Make a project", [this] { create_project(name_, quota_); }));
  with_quota(add(project, "update", "Change its quota", [this] { update_project(name_, quota_); }));
  with_format(add(project, "ls", "List projects, with what they use", [this] { list_projects(format_); }));
  add(project, "inspect", "Describe a project, in JSON", [this] { inspect_project(name_); })
      .add_option("NAME", name_, "Its name")
      ->required();
  add(project, "rm", "Remove projects that have nothing left",
      [this] { return call_for_each(api::kRemoveProject, names_); })
      .add_option("NAME", names_, "Their names")
      ->required();

  CLI::App& key =
      *app_.add_subcommand("key", "Manage the API keys that TCP clients need")->require_subcommand(1);
  auto& create = add(key, "create", "Make a key, and print it this once", [this] { create_key(key_); });
  add_single(create, "NAME,--name", "TEXT", key_.name, "What it is for");
  add_single(create, "--role", "admin|use|read", key_.role, "What it may do (use)");
  create.add_flag("--can-approve", key_.can_approve,
                  "Also let it approve and deny waiting requests, as an admin may");
  add_single(create, "--ttl", "DURATION|never", key_.ttl, "It expires this long from now (never)");
  with_format(
      add(key, "ls", "List keys, of all projects unless one is named", [this] { list_keys(format_); }));
  add(key, "rm", "Revoke keys, and cut their connections",
      [this] { return call_for_each(api::kRemoveKey, names_); })
      .add_option("KEY", names_, "Their ids or names")
      ->required();
}

void CommandLine::add_client_commands() {
  auto& mcp = with_create_options(add(app_, "mcp",
                                      "Give a model sandboxes, as an MCP server on standard input and output",
                                      [this] { mcp::serve(create_, mcp_); }));
  mcp.add_option("--max-sandboxes", mcp_.max_sandboxes, "How many it may have at once (8)")
      ->check(CLI::Range(1, 256));
  mcp.add_flag("--keep", mcp_.keep, "Leave its sandboxes and snapshots when it ends");

  CLI::App& env =
      *app_.add_subcommand("env", "Print the variables that point other clients here")->require_subcommand(1);
  auto& e2b = add(env, "e2b", "For E2B's SDKs: eval \"$(airlock env e2b)\"",
                  [this] { print_e2b_environment(role_, format_.json); });
  add_single(e2b, "--role", "admin|use|read", role_,
             "That of the key, if it makes one; secrets need admin (use)");
  e2b.add_flag("--json", format_.json, "Print JSON");
}

}  // namespace airlock::cli
