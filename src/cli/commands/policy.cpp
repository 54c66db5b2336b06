// Sandboxes' policies, saved ones, and a project's ceiling.
#include <unistd.h>

#include "cli/commands/overrides.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

std::string policy_path(const std::string& sandbox) { return client::sandbox_path(sandbox) + "/policy"; }
std::string saved_path(const std::string& name) { return "/v1/policies/" + percent_encode(name); }

json::object required_policy(const TraitOptions& options) {
  json::object body = policy_body(options);
  if (body.empty() && !options.no_network)
    fail(Code::invalid_request, "give a policy file, or rules such as --allow HOST, or else --no-network");
  return body;
}

// Empty if there is none yet.
json::value policy_at(const client::Client& client, const std::string& target) {
  try {
    return client.call("GET", target);
  } catch (const Error& error) {
    if (error.code() != Code::policy_not_found) throw;
    return json::object();
  }
}

void print_policy(const std::string& target, bool json) {
  if (json) return print_json(connect().call("GET", target));
  connect().open("GET", target + "?format=toml").read_to([](std::string_view piece) {
    write_all(STDOUT_FILENO, piece);
  });
}

}  // namespace

void show_policy(const std::string& name, bool saved, bool json) {
  print_policy(saved ? saved_path(name) : policy_path(name), json);
}

void set_policy(const std::string& sandbox, const TraitOptions& options, bool add) {
  const json::object policy = required_policy(options);
  const auto client = connect();
  json::value before = client.call("GET", policy_path(sandbox));
  // These were made through E2B's API, and no policy file shows them.
  if (!add)
    before.as_object()["header_rules"] = client.call("GET", client::sandbox_path(sandbox)).at("header_rules");
  const json::value after = client.call(add ? "PATCH" : "PUT", policy_path(sandbox), policy);
  const Strings held = strings_of(client.call("GET", client::sandbox_path(sandbox)), "held");
  if (!held.empty()) before.as_object().erase("ask");
  report_dropped(before, after);
  if (!held.empty())
    complain(printable("these ask rules still hold, since only a key that can approve may drop them: " +
                       list_briefly(held)));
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
  const json::object policy = required_policy(options);
  const auto client = connect();
  const json::value before = policy_at(client, saved_path(name));
  report_dropped(before, client.call("PUT", saved_path(name), policy).at("policy"));
}

void list_policies(const ListOptions& format) {
  print_list(connect().list("/v1/policies"), format, {"NAME", "UPDATED", "ALLOW"},
             [](const json::value& saved) -> Strings {
               Strings allowed = strings_of(saved.at("policy"), "allow");
               if (saved.at("policy").at("any_public_host") == true) allowed.emplace_back("*");
               return {text_of(saved, "name"), text_of(saved, "updated_at"), join(allowed, "; ")};
             });
}

void show_ceiling(bool json) { print_policy("/v1/ceiling", json); }

void set_ceiling(const TraitOptions& options) {
  const json::object policy = required_policy(options);
  const auto client = connect();
  const json::value before = policy_at(client, "/v1/ceiling");
  report_dropped(before, client.call("PUT", "/v1/ceiling", policy));
}

void remove_ceiling() { connect().call("DELETE", "/v1/ceiling"); }

}  // namespace airlock::cli
