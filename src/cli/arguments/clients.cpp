// The commands that let other people and programs in.
#include "cli/arguments/command_line.h"
#include "cli/session/connect.h"

namespace airlock::cli {

void CommandLine::add_project_commands() {
  CLI::App& project =
      *app_.add_subcommand("project", "Keep teams apart, each within a quota")->require_subcommand(1);
  with_quota(add(project, "create", "Make a project", [this] { create_project(name_, quota_); }));
  with_quota(add(project, "update", "Change a project's quota", [this] { update_project(name_, quota_); }));
  with_format(add(project, "ls", "List projects, with what they use", [this] { list_projects(format_); }));
  add(project, "inspect", "Describe a project, in JSON", [this] { inspect_project(name_); })
      .add_option("NAME", name_, "Its name")
      ->required();
  add(project, "rm", "Remove empty projects", [this] { return call_for_each(api::kRemoveProject, names_); })
      .add_option("NAME", names_, "Their names")
      ->required();

  CLI::App& key =
      *app_.add_subcommand("key", "Manage the API keys that TCP clients need")->require_subcommand(1);
  auto& create = add(key, "create", "Create an API key and print it; the key is shown only once",
                     [this] { create_key(key_); });
  add_single(create, "NAME,--name", "TEXT", key_.name, "A name that says what the key is for");
  add_single(create, "--role", "operator|admin|use|read", key_.role, "The key's role (use)");
  create.add_flag("--can-approve", key_.can_approve,
                  "Also let the key approve and deny waiting requests, as an admin may");
  add_single(create, "--ttl", "DURATION|never", key_.ttl, "How long until the key expires (never)");
  with_format(
      add(key, "ls", "List keys, of all projects unless one is named", [this] { list_keys(format_); }));
  add(key, "rm", "Revoke keys, and close their connections",
      [this] { return call_for_each(api::kRemoveKey, names_); })
      .add_option("KEY", names_, "Their ids or names")
      ->required();
}

void CommandLine::add_client_commands() {
  auto& mcp = with_create_options(add(app_, "mcp",
                                      "Give a model sandboxes, as an MCP server on standard input and output",
                                      [this] { mcp::serve(create_, mcp_); }));
  mcp.add_option("--max-sandboxes", mcp_.max_sandboxes,
                 "The most sandboxes that the model may have at once (8)")
      ->check(CLI::Range(1, 256));
  mcp.add_flag("--keep", mcp_.keep, "Keep the model's sandboxes and snapshots when the server exits");

  CLI::App& env =
      *app_.add_subcommand("env", "Print the environment variables that point other clients at this daemon")
           ->require_subcommand(1);
  auto& e2b = add(env, "e2b", "For E2B's SDKs: eval \"$(airlock env e2b)\"",
                  [this] { print_e2b_environment(role_, format_.json); });
  add_single(e2b, "--role", "admin|use|read", role_,
             "The role of the API key, if a new key is created; secrets need admin (use)");
  e2b.add_flag("--json", format_.json, "Print JSON");
}

}  // namespace airlock::cli
