#include "cli/agents/tries.h"

#include <future>
#include <mutex>
#include <set>

#include "cli/agents/summary.h"
#include "cli/session/attach.h"
#include "cli/session/lease.h"
#include "cli/ui/output.h"

namespace airlock::cli::agents {
namespace {

constexpr size_t kLongestLine = 8192;

struct Result {
  int agent_status = 0;
  std::optional<int> check_status;
  bool has_error = false;  // Airlock could not run the try, or could not bring its work back.

  bool has_succeeded() const { return !has_error && check_status.value_or(agent_status) == 0; }
};

// Shows the output on standard error, each line after `label`, and returns the exit status.
int run_labelled(const Lease& sandbox, const api::Exec& command, const std::string& label) {
  auto output = CommandStream::start(sandbox.client(), sandbox.id(), command);
  std::string line;
  const auto show_line = [&] { report(fmt::format("[{}] {}", label, printable(std::exchange(line, {})))); };
  while (const auto event = output.next()) {
    for (const char byte : event->bytes) {
      if (byte != '\n' && byte != '\r') line += byte;
      if (byte == '\n' || line.size() == kLongestLine) show_line();
    }
    if (!event->exit) continue;
    if (!line.empty()) show_line();
    return event->exit->exit_code.value();
  }
  fail(Code::unreachable, "the output ended without the command's status");
}

Result run_one(Lease& sandbox, const api::Exec& command, const OptionalString& check,
               const std::string& label) {
  Result result;
  try {
    result.agent_status = run_labelled(sandbox, command, label);
    // Before the check, whose own files are no part of the work.
    sandbox.bring_work_back();
    if (check)
      result.check_status = run_labelled(
          sandbox, {.argv = in_users_shell({"-c", *check}), .env = command.env}, label + " check");
  } catch (const Error& error) {
    result.has_error = true;
    print_notice(label + ": " + error.what());
  }
  return result;
}

// Each is named after its parent, with a number that no earlier try has left in a sandbox's or a branch's
// name.
std::vector<api::SandboxOverrides> name_children(const client::Client& client, const Git& git,
                                                 const api::Sandbox& parent, size_t count) {
  std::set<std::string> taken;
  for (const auto& sandbox : client.list(api::kListSandboxes())) taken.insert(text_of(sandbox, "name"));
  for (auto& name :
       words_of(git.run({"for-each-ref", "--format=%(refname:lstrip=3)", "refs/heads/airlock"}), '\n'))
    taken.insert(std::move(name));
  std::vector<api::SandboxOverrides> children;
  for (int number = 1; children.size() < count; ++number) {
    const std::string name = fmt::format("{}-try-{}", parent.name.value_or(parent.id), number);
    if (!taken.contains(name)) children.push_back({.name = name});
  }
  return children;
}

std::vector<std::unique_ptr<Lease>> fork_children(const client::Client& client, const Git& git,
                                                  const api::Sandbox& parent, size_t count) {
  const auto forked =
      client.call(api::kForkSandbox(parent.id),
                  {.children = name_children(client, git, parent, count), .lease_ms = lease_ms_for(client)});
  std::vector<std::unique_ptr<Lease>> children;
  for (const auto& result : forked.items) {
    if (result.sandbox) children.push_back(std::make_unique<Lease>(client, *result.sandbox));
  }
  for (const auto& result : forked.items) {
    if (result.error)
      fail(Code::insufficient_resources, "cannot make {} forks: {}", count, result.error->message);
  }
  for (const auto& child : children) child->return_work_to(git);
  return children;
}

std::string status_text(std::optional<int> status, std::string_view success) {
  if (!status) return "-";
  return *status == 0 ? std::string(success) : fmt::format("failed ({})", *status);
}

}  // namespace

int run_tries(const client::Client& client, const Git& git, const api::Sandbox& parent,
              const api::Exec& command, const AgentOptions& options) {
  const auto children = fork_children(client, git, parent, options.tries.value());
  std::vector<std::future<Result>> running;
  Strings ids;
  for (const auto& child : children) {
    ids.push_back(child->id());
    running.push_back(std::async(std::launch::async, run_one, std::ref(*child), std::cref(command),
                                 options.check, fmt::format("try {}", ids.size())));
  }
  std::vector<Strings> rows;
  bool has_any_succeeded = false;
  for (size_t i = 0; i < children.size(); ++i) {
    Result result = running[i].get();
    const OptionalString branch = children[i]->bring_work_back();
    if (!children[i]->end()) result.has_error = true;
    has_any_succeeded |= result.has_succeeded();
    rows.push_back({std::to_string(i + 1), branch.value_or("-"),
                    result.has_error ? "error" : status_text(result.agent_status, "done"),
                    status_text(result.check_status, "passed"),
                    branch ? std::string(trim(describe_changes(git, *branch, "--shortstat"))) : "none"});
  }
  report_refusals(client, ids, children[0]->sandbox().created_at.str(), parent.name.value_or(parent.id));
  print_table({"TRY", "BRANCH", "AGENT", "CHECK", "CHANGES"}, rows, {});
  return has_any_succeeded ? 0 : 1;
}

}  // namespace airlock::cli::agents
