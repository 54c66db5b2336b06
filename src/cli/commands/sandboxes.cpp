#include <algorithm>
#include <set>

#include <unistd.h>

#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/commands/sandbox_plan.h"
#include "cli/session/attach.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

using Children = std::multimap<std::string, json::object>;

Strings sandbox_row(const api::SandboxSummary& sandbox) {
  if (sandbox.state.str().empty()) return {sandbox.id, "", "(not listed)", "", "", "", ""};
  const std::string state = sandbox.state.str() +
                            (sandbox.pause_reason == api::PauseReason::disk_full ? " (disk full)" : "") +
                            (sandbox.damage ? " (damaged)" : "");
  return {sandbox.id,
          text_of(sandbox.name),
          state,
          sandbox.template_,
          text_of(sandbox.cpus),
          format_mib(sandbox.memory_mib),
          sandbox.created_at.str()};
}

void add_descendants(const Children& children, const std::string& parent, const std::string& margin,
                     json::array& rows) {
  const auto [first, last] = children.equal_range(parent);
  for (auto child = first; child != last; ++child) {
    const bool youngest = std::next(child) == last;
    const std::string id = text_of(child->second, "id");
    const std::string branch = margin + (youngest ? "└─ " : "├─ ");
    rows.emplace_back(child->second).as_object()["id"] = parent.empty() ? id : branch + id;
    add_descendants(children, id, parent.empty() ? "" : margin + (youngest ? "   " : "│  "), rows);
  }
}

// Each after its parent, with a branch drawn before its id. A parent that is not in the list gets a row with
// only an id, which keeps its children together.
json::array as_tree(const json::array& sandboxes) {
  std::set<std::string> known{""};
  for (const auto& sandbox : sandboxes) known.insert(text_of(sandbox, "id"));
  Children children;
  for (const auto& sandbox : sandboxes) {
    const std::string parent = text_of(sandbox, "parent");
    if (known.insert(parent).second) children.emplace("", json::object{{"id", parent}});
    children.emplace(parent, sandbox.as_object());
  }
  json::array rows;
  add_descendants(children, "", "", rows);
  return rows;
}

}  // namespace

void create(const CreateOptions& options) {
  const auto lease = SandboxPlan(options).make();
  lease->keep();
  print_line(lease->id());
}

int run(const CreateOptions& sandbox, ExecOptions command, bool keep) {
  // Mistakes are refused before anything is made. Only an image can bring a command of its own.
  ExecOptions trial = command;
  if (trial.argv.empty() && (sandbox.image || sandbox.template_name)) trial.argv = {""};
  exec_body(trial);
  // A program that reads our standard error takes it for the command's.
  const SandboxPlan plan(sandbox);
  auto lease = plan.make(command.user, ::isatty(STDERR_FILENO) != 0);
  if (command.argv.empty()) command.argv = lease->sandbox().command;
  if (command.argv.empty())
    fail(Code::invalid_request, "give a command to run, after --: the template has no CMD");
  if (keep) {
    lease->keep();
    print_notice("keeping sandbox " + lease->id());
  }
  plan.arrange_return_of_work(*lease);
  const Outcome outcome = attach(lease->client(), lease->id(), command);
  if (!lease->end())
    fail(Code::file_error, "the command exited with status {}, and its work is only in the sandbox",
         outcome.status);
  lease.reset();
  return conclude(outcome);
}

void list_sandboxes(const ListOptions& format, const Strings& labels, const OptionalString& state,
                    bool tree) {
  const api::SandboxQuery query{parse_option<std::optional<SandboxState>>("--state", state), labels};
  json::array sandboxes = connect().list(api::kListSandboxes().with(query));
  if (tree) sandboxes = as_tree(sandboxes);
  Strings headings{"ID", "NAME", "STATE", "TEMPLATE", "CPUS", "MEMORY", "CREATED"};
  const bool has_hosts = std::ranges::any_of(sandboxes, [](const json::value& sandbox) {
    return client::parse_reply<api::SandboxSummary>(sandbox).host.has_value();
  });
  if (has_hosts) headings.emplace_back("HOST");
  print_list<api::SandboxSummary>(sandboxes, format, headings, [&](const api::SandboxSummary& sandbox) {
    Strings row = sandbox_row(sandbox);
    if (has_hosts) row.push_back(text_of(sandbox.host));
    return row;
  });
}

void update(const std::string& sandbox, const SandboxOptions& options, const Strings& unset_labels) {
  const api::SandboxOverrides given = overrides_of(options);
  api::UpdateSandbox body{given.name, {given.labels.begin(), given.labels.end()}, given.lifetime};
  body.token_budget = given.token_budget;
  for (const auto& key : unset_labels) body.labels[key] = std::nullopt;
  connect().call(api::kUpdateSandbox(sandbox), body);
}

void inspect(const std::string& sandbox) {
  print_json(connect().open(api::kGetSandbox(sandbox)).read_json());
}

}  // namespace airlock::cli
