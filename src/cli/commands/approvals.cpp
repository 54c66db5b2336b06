// The requests that wait for an approval.
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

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
  if (!approval.body_complete) line("warning", "more of the body follows, which is not shown");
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
