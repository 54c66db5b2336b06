// Policies, and the requests that wait for an approval.
#include <unistd.h>

#include "cli/connect.h"
#include "cli/output.h"
#include "cli/traits.h"

namespace airlock::cli {
namespace {

std::string policy_path(const std::string& sandbox) { return client::sandbox_path(sandbox) + "/policy"; }
std::string named_path(const std::string& name) { return "/v1/policies/" + percent_encode(name); }

Strings strings_of(const json::value& object, std::string_view field) {
  return from_json<Strings>(object.at(field), UnknownFields::ignore);
}

json::object required_policy(const TraitOptions& options) {
  json::object body = policy_body(options);
  if (body.empty() && !options.no_network)
    fail(Code::invalid_request, "give a policy file, or rules such as --allow HOST, or else --no-network");
  return body;
}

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

void show_policy(const std::string& name, bool named, bool json) {
  const std::string target = named ? named_path(name) : policy_path(name);
  if (json) return print_json(connect().call("GET", target));
  auto reply = connect().open("GET", target + "?format=toml");
  for (auto piece = reply.read(); !piece.empty(); piece = reply.read()) write_all(STDOUT_FILENO, piece);
}

void set_policy(const std::string& sandbox, const TraitOptions& options, bool add) {
  connect().call(add ? "PATCH" : "PUT", policy_path(sandbox), required_policy(options));
}

void explain_policy(const std::string& sandbox, const Strings& method_and_url, bool json) {
  const json::object body{{"method", method_and_url.size() > 1 ? method_and_url.front() : "GET"},
                          {"url", method_and_url.back()}};
  const json::value answer = connect().call("POST", policy_path(sandbox) + "/explain", body);
  if (json) {
    print_json(answer);
  } else {
    const bool tunnel = answer.at("protocol") != "http" && answer.at("verdict") != "deny";
    const std::vector<std::pair<std::string, std::string>> rows{
        {"verdict", text_of(answer, "verdict")},
        {"rule", text_of(answer, "rule")},
        {"secret", join(strings_of(answer, "secrets"), ", ")},
        {"reason", text_of(answer, "reason")},
        {"weaker", tunnel ? "a tunnel: its content is not judged, and it carries no secret" : ""}};
    for (const auto& [label, text] : rows) {
      if (!text.empty()) print_line(fmt::format("{:<8} {}", label, printable(text)));
    }
  }
}

void suggest_policy(const std::string& sandbox, bool json) {
  const json::value suggested = connect().call("GET", policy_path(sandbox) + "/suggestion");
  json ? print_json(suggested.at("policy")) : write_all(STDOUT_FILENO, text_of(suggested, "toml"));
}

void check_policy(const std::string& file) { print_json(read_policy_file(file)); }

void save_policy(const std::string& name, const TraitOptions& options) {
  connect().call("PUT", named_path(name), required_policy(options));
}

void list_policies(const ListOptions& format) {
  print_list(connect().list("/v1/policies"), format, {"NAME", "UPDATED", "ALLOW"},
             [](const json::value& named) -> Strings {
               Strings allowed = strings_of(named.at("policy"), "allow");
               if (named.at("policy").at("any_public_host") == true) allowed.emplace_back("*");
               return {text_of(named, "name"), text_of(named, "updated_at"), join(allowed, "; ")};
             });
}

int remove_policies(const Strings& names) {
  const auto client = connect();
  return for_each_reporting(names, [&](const std::string& name) { client.call("DELETE", named_path(name)); });
}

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

int deny(const Strings& requests) { return answer_each(requests, "deny", {}); }

}  // namespace airlock::cli
