#include <algorithm>

#include <unistd.h>

#include "base/units.h"
#include "cli/attach.h"
#include "cli/connect.h"
#include "cli/copy.h"
#include "cli/output.h"

namespace airlock::cli {
namespace {

// [VAR=]NAME[@RULE]
json::object parse_binding(std::string_view text) {
  const auto [head, rule] = cut(text, '@');
  const auto [first, second] = cut(head, '=');
  json::object binding{{"name", second.value_or(first)}, {"env", first}};
  if (rule) binding["rules"] = json::array{json::string(*rule)};
  return binding;
}

json::object create_body(const CreateOptions& options) {
  json::object labels;
  for (const auto& label : options.labels)
    labels[cut(label, '=').before] = cut(label, '=').after.value_or("");
  json::array secrets;
  for (const auto& secret : options.secrets) secrets.push_back(parse_binding(secret));
  json::object body{{"name", to_json(options.name)},   {"labels", labels},   {"env", parse_env(options.env)},
                    {"allow", to_json(options.allow)}, {"secrets", secrets}, {"cold", options.cold},
                    {"remove_on_disconnect", true}};
  if (options.template_name) body["template"] = *options.template_name;
  if (options.cpus) body["cpus"] = *options.cpus;
  if (options.memory) body["memory_mib"] = parse_size_mib(*options.memory);
  if (options.disk) body["disk_mib"] = parse_size_mib(*options.disk);
  return body;
}

// A new sandbox that goes when this does, unless it is kept. The daemon ties it to the connection that made
// it, so it also goes if we are killed.
class Lease {
 public:
  Lease(client::Client client, const json::object& body)
      : client_(std::move(client)),
        connection_(client_.open("POST", "/v1/sandboxes", body)),
        sandbox_(connection_.read_json()),
        id_(text_of(sandbox_, "id")) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  // Hanging up would do it too, but this way it has gone by the time that we exit.
  ~Lease() {
    try {
      if (!kept_) client_.call("DELETE", client::sandbox_path(id_));
    } catch (const std::exception& error) {
      const Code code = as_error(std::current_exception()).code();
      if (code != Code::sandbox_not_found && code != Code::unreachable) report(error.what());
    }
  }

  const client::Client& client() const { return client_; }
  const json::value& sandbox() const { return sandbox_; }
  const std::string& id() const { return id_; }
  void keep() {
    client_.call("PATCH", client::sandbox_path(id_), json::object{{"remove_on_disconnect", false}});
    kept_ = true;
  }

 private:
  client::Client client_;
  client::Response connection_;
  json::value sandbox_;
  std::string id_;
  bool kept_ = false;
};

std::unique_ptr<Lease> make_sandbox(const CreateOptions& options, const std::string& user, bool announce) {
  const json::object body = create_body(options);
  std::vector<Placement> placements;
  std::ranges::transform(options.copies, std::back_inserter(placements), Placement::parse);
  auto lease = std::make_unique<Lease>(connect(), body);

  const json::value& made = lease->sandbox();
  if (made.at("isolation") == "jail" && !made.at("fallback_reason").is_null() && announce) {
    complain("KVM does not work here, so the CPU is emulated; airlock doctor says more");
  }
  for (const auto& placement : placements) placement.apply(lease->client(), lease->id(), user);
  return lease;
}

std::string audit_line(const json::value& record) {
  const std::string kind = text_of(record, "kind");
  std::string what = text_of(record, "host");
  if (kind == "request" || kind == "connection")
    what += ":" + text_of(record, "port") + text_of(record, "path");
  if (kind == "request")
    what = fmt::format("{} {} {}", text_of(record, "method"), what, text_of(record, "status"));
  if (kind == "dns") what = text_of(record, "method") + " " + what;
  for (const auto& secret : record.at("secrets").as_array())
    what += fmt::format(" +{}", secret.as_string().c_str());
  if (const std::string reason = text_of(record, "reason"); !reason.empty()) what += " (" + reason + ")";
  return fmt::format("{}  {:<7}  {:<10}  {}", text_of(record, "time"), text_of(record, "verdict"), kind,
                     what);
}

}  // namespace

void create(const CreateOptions& options) {
  const auto lease = make_sandbox(options, "", true);
  lease->keep();
  print_line(lease->id());
}

int run(const CreateOptions& sandbox, const ExecOptions& command, bool keep) {
  exec_body(command);
  // A program that reads our standard error takes it for the command's.
  auto lease = make_sandbox(sandbox, command.user, ::isatty(STDERR_FILENO) != 0);
  if (keep) {
    lease->keep();
    complain("keeping sandbox " + lease->id());
  }
  const Outcome outcome = attach(lease->client(), lease->id(), command);
  lease.reset();
  return conclude(outcome);
}

void list_sandboxes(const ListOptions& format, const Strings& labels, const OptionalString& state) {
  std::string target = "/v1/sandboxes";
  for (const auto& label : labels) target = client::with_parameter(target, "label", label);
  if (state) target = client::with_parameter(target, "state", *state);
  print_list(connect().list(target), format, {"ID", "NAME", "STATE", "TEMPLATE", "CPUS", "MEMORY", "CREATED"},
             [](const json::value& sandbox) -> Strings {
               return {
                   text_of(sandbox, "id"),        text_of(sandbox, "name"),
                   text_of(sandbox, "state"),     text_of(sandbox, "template"),
                   text_of(sandbox, "cpus"),      format_mib(sandbox.at("memory_mib").to_number<uint64_t>()),
                   text_of(sandbox, "created_at")};
             });
}

void inspect(const std::string& sandbox) { print_json(connect().call("GET", client::sandbox_path(sandbox))); }

int remove_sandboxes(const Strings& sandboxes) {
  const auto client = connect();
  return for_each_reporting(
      sandboxes, [&](const std::string& sandbox) { client.call("DELETE", client::sandbox_path(sandbox)); });
}

void audit(const std::string& sandbox, const ListOptions& format, bool follow) {
  const std::string target = client::sandbox_path(sandbox) + "/audit";
  const auto print = [&](const json::value& record) {
    print_line(format.json ? to_text(record)
                           : printable(format.quiet ? text_of(record, "host") : audit_line(record)));
  };
  if (follow) {
    auto records = connect().open("GET", target + "?follow=true");
    while (const auto record = records.read_line()) print(*record);
  } else {
    std::ranges::for_each(connect().list(target), print);
  }
}

}  // namespace airlock::cli
