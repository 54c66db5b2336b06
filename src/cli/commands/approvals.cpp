// The requests that wait for an approval.
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

std::string describe_ref_update(const policy::RefUpdate& update) {
  if (update.is_deletion())
    return fmt::format("{} is deleted, from {}", update.ref, update.old_id.substr(0, 12));
  if (update.is_creation()) return fmt::format("{} is new, at {}", update.ref, update.new_id.substr(0, 12));
  return fmt::format("{} moves from {} to {}", update.ref, update.old_id.substr(0, 12),
                     update.new_id.substr(0, 12));
}

// Those at which the history that is shown ends, unless a ref was there before.
Strings commits_not_shown(const api::Approval& approval) {
  Strings ids;
  const auto add = [&](const std::string& id) {
    if (std::ranges::count(approval.commits, id, &policy::PushedCommit::id) == 0 &&
        std::ranges::count(approval.refs, id, &policy::RefUpdate::old_id) == 0)
      ids.push_back(id.substr(0, 12));
  };
  for (const auto& update : approval.refs) {
    if (!update.is_deletion()) add(update.new_id);
  }
  for (const auto& commit : approval.commits) std::ranges::for_each(commit.parents, add);
  return ids;
}

// All of it, since this is what an approval covers.
void print_approval(const api::Approval& approval) {
  const auto line = [](std::string_view label, const std::string& text) {
    if (!text.empty()) print_line(fmt::format("  {:<8} {}", label, printable(text)));
  };
  print_line(printable(fmt::format("{}  {} {}", approval.id, approval.method, approval.url)));
  line("sandbox", approval.sandbox);
  line("rule", approval.rule);
  line("expires", approval.expires_at.str());
  line("secrets", join(approval.secrets, ", "));
  for (const auto& header : approval.headers) line("header", header);
  line("body", approval.body);
  for (const auto& update : approval.refs) line("ref", describe_ref_update(update));
  for (const auto& [id, author, subject, parents] : approval.commits)
    line("commit", fmt::format("{} {} ({})", id.substr(0, 12), subject, author));
  if (const Strings ids = commits_not_shown(approval); !ids.empty())
    line("earlier", join(ids, ", ") + " and what came before: not shown, and perhaps on the server already");
  if (!approval.body_complete && approval.refs.empty())
    line("warning", "more of the body follows, which is not shown");
}

}  // namespace

void list_approvals(const std::string& sandbox, const ListOptions& format, bool follow) {
  const auto target = api::kListApprovals().with({sandbox.empty() ? OptionalString() : sandbox, follow});
  const auto print = [&](const json::value& item) {
    const auto approval = client::parse_reply<api::Approval>(item);
    format.quiet ? print_line(approval.id) : print_approval(approval);
  };
  if (!follow) return format.json ? print_json(connect().list(target)) : connect().for_each(target, print);
  auto events = connect().open(target);
  while (const auto event = events.read_line()) {
    if (format.json) {
      print_line(compact_json(*event));
    } else if (event->at("type") == "waiting") {
      print(event->at("approval"));
    }
  }
}

int approve(const Strings& requests, bool always, const OptionalString& rule) {
  api::ApproveRequest body{always || rule};
  if (rule) body.rule = policy::Rule::parse(*rule);
  return call_for_each(api::kApproveRequest, requests, body);
}

int deny(const Strings& requests, const OptionalString& reason) {
  return call_for_each(api::kDenyRequest, requests, {reason.value_or("")});
}

}  // namespace airlock::cli
