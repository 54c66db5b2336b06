// The requests that wait for an approval.
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// All of it, since this is what an approval covers.
void print_approval(const json::value& approval) {
  const auto line = [](std::string_view label, const std::string& text) {
    if (!text.empty()) print_line(fmt::format("  {:<8} {}", label, printable(text)));
  };
  print_line(printable(fmt::format("{}  {} {}", text_of(approval, "id"), text_of(approval, "method"),
                                   text_of(approval, "url"))));
  line("sandbox", text_of(approval, "sandbox"));
  line("rule", text_of(approval, "rule"));
  line("expires", text_of(approval, "expires_at"));
  line("secrets", join(strings_of(approval, "secrets"), ", "));
  for (const auto& header : strings_of(approval, "headers")) line("header", header);
  line("body", text_of(approval, "body"));
  if (approval.at("body_complete") == false) line("warning", "more of the body follows, which is not shown");
}

int answer_each(const Strings& requests, std::string_view action, const json::object& body) {
  const auto client = connect();
  return for_each_reporting(requests, [&](const std::string& request) {
    client.call("POST", fmt::format("/v1/approvals/{}/{}", percent_encode(request), action), body);
  });
}

}  // namespace

void list_approvals(const std::string& sandbox, const ListOptions& format, bool follow) {
  const std::string target =
      sandbox.empty() ? "/v1/approvals" : client::with_parameter("/v1/approvals", "sandbox", sandbox);
  const auto print = [&](const json::value& approval) {
    format.quiet ? print_line(text_of(approval, "id")) : print_approval(approval);
  };
  if (!follow) return format.json ? print_json(connect().list(target)) : connect().for_each(target, print);
  auto events = connect().open("GET", client::with_parameter(target, "follow", "true"));
  while (const auto event = events.read_line()) {
    if (format.json) {
      print_line(compact_json(*event));
    } else if (event->at("type") == "waiting") {
      print(event->at("approval"));
    }
  }
}

int approve(const Strings& requests, bool always, const OptionalString& rule) {
  return answer_each(requests, "approve", {{"always", always || rule}, {"rule", to_json(rule)}});
}

int deny(const Strings& requests, const OptionalString& reason) {
  return answer_each(requests, "deny", {{"reason", reason.value_or("")}});
}

}  // namespace airlock::cli
