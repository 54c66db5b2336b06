// Sandboxes' policies, saved ones, and a project's ceiling.
#include <unistd.h>

#include "cli/commands/overrides.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

policy::Spec required_policy(const SandboxOptions& options) {
  policy::Spec spec = policy_of(options);
  if (!options.policy && !options.no_network && api::given_fields(spec).empty())
    fail(Code::invalid_request, "give a policy file, or rules such as --allow HOST, or else --no-network");
  return spec;
}

// Empty if there is none yet.
template <class Call>
json::value policy_at(const client::Client& client, const Call& call) {
  try {
    return client.open(call).read_json();
  } catch (const Error& error) {
    if (error.code() != Code::policy_not_found) throw;
    return json::object();
  }
}

template <class Call>
void print_policy(const Call& call, bool json) {
  if (json) return print_json(connect().open(call).read_json());
  connect().open(call.with({api::PolicyFormat::toml})).read_to([](std::string_view piece) {
    write_all(STDOUT_FILENO, piece);
  });
}

}  // namespace

void show_policy(const std::string& name, bool saved, bool json) {
  saved ? print_policy(api::kGetSavedPolicy(name), json) : print_policy(api::kGetPolicy(name), json);
}

void set_policy(const std::string& sandbox, const SandboxOptions& options, bool add) {
  const policy::Spec spec = required_policy(options);
  const auto client = connect();
  json::value before = client.open(api::kGetPolicy(sandbox)).read_json();
  // These were made through E2B's API, and no policy file shows them.
  if (!add) before.as_object()["header_rules"] = to_json(client.call(api::kGetSandbox(sandbox)).header_rules);
  const json::value after =
      (add ? client.open(api::kAddToPolicy(sandbox), spec) : client.open(api::kSetPolicy(sandbox), spec))
          .read_json();
  const Strings held = texts_of(client.call(api::kGetSandbox(sandbox)).held);
  if (!held.empty()) before.as_object().erase("ask");
  report_dropped(before, after);
  if (!held.empty())
    print_notice(
        printable("these ask rules still hold, since only a key that can approve requests may remove them: " +
                  list_briefly(held)));
}

void explain_policy(const std::string& sandbox, const Strings& method_and_url, bool json) {
  const api::ExplainPolicy body{method_and_url.size() > 1 ? method_and_url.front() : "GET",
                                method_and_url.back()};
  client::Response reply = connect().open(api::kExplainPolicy(sandbox), body);
  if (json) return print_json(reply.read_json());
  const auto answer = reply.read_as<api::Explanation>();
  const bool tunnel = answer.protocol != policy::Protocol::http && answer.verdict != policy::Decision::deny;
  const std::vector<std::pair<std::string, std::string>> rows{
      {"verdict", text_of(answer.verdict)},
      {"rule", answer.rule},
      {"secret", join(answer.secrets, ", ")},
      {"reason", answer.reason},
      {"weaker", tunnel ? "a tunnel: its content is not inspected, and no secret is added to it" : ""}};
  for (const auto& [label, text] : rows) {
    if (!text.empty()) print_line(fmt::format("{:<8} {}", label, printable(text)));
  }
}

void suggest_policy(const std::string& sandbox, bool json) {
  const api::SuggestedPolicy suggested = connect().call(api::kSuggestPolicy(sandbox));
  json ? print_json(to_json(suggested.policy)) : write_all(STDOUT_FILENO, suggested.toml);
}

void check_policy(const std::string& file) { print_json(to_json(read_policy_file(file))); }

void save_policy(const std::string& name, const SandboxOptions& options) {
  const policy::Spec spec = required_policy(options);
  const auto client = connect();
  const json::value before = policy_at(client, api::kGetSavedPolicy(name));
  report_dropped(before, client.open(api::kSavePolicy(name), spec).read_json().at("policy"));
}

void list_policies(const ListOptions& format) {
  print_list<api::SavedPolicy>(connect().list(api::kListPolicies()), format, {"NAME", "UPDATED", "ALLOW"},
                               [](const auto& saved) -> Strings {
                                 Strings allowed = texts_of(saved.policy.allow);
                                 if (saved.policy.any_public_host) allowed.emplace_back("*");
                                 return {saved.name, saved.updated_at.str(), join(allowed, "; ")};
                               });
}

void show_ceiling(bool json) { print_policy(api::kGetCeiling(), json); }

void set_ceiling(const SandboxOptions& options) {
  const policy::Spec spec = required_policy(options);
  const auto client = connect();
  const json::value before = policy_at(client, api::kGetCeiling());
  report_dropped(before, client.open(api::kSetCeiling(), spec).read_json());
}

void remove_ceiling() { connect().call(api::kRemoveCeiling()); }

}  // namespace airlock::cli
