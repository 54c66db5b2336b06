#include "cli/lease.h"

#include <algorithm>

#include "cli/attach.h"
#include "cli/connect.h"
#include "cli/output.h"
#include "cli/templates.h"
#include "cli/traits.h"

namespace airlock::cli {

Lease::Lease(client::Client client, std::shared_ptr<client::Response> connection, json::value sandbox,
             bool shared)
    : client_(std::move(client)),
      connection_(std::move(connection)),
      sandbox_(std::move(sandbox)),
      id_(text_of(sandbox_, "id")),
      kept_(!sandbox_.at("remove_on_disconnect").as_bool()),
      shared_(shared) {}

// Hanging up would do it too, but this way it has gone by the time that we exit.
Lease::~Lease() {
  try {
    if (!kept_ && !shared_) client_.call("DELETE", client::sandbox_path(id_));
  } catch (const std::exception& error) {
    const Code code = as_error(std::current_exception()).code();
    if (code != Code::sandbox_not_found && code != Code::unreachable) report(error.what());
  }
}

void Lease::keep() {
  client_.call("PATCH", client::sandbox_path(id_), json::object{{"remove_on_disconnect", false}});
  kept_ = true;
}

SandboxPlan::SandboxPlan(const CreateOptions& options)
    : options_(options), body_(traits_body(options.traits)) {
  body_.insert({{"env", parse_env(options.env)}, {"cold", options.cold}, {"remove_on_disconnect", true}});
  if (options.repo) body_["workdir"] = kRepositoryFolder;
  if (options.template_name) body_["template"] = *options.template_name;
  for (const auto& [field, value] : size_body(options.size)) body_[field] = value;
  std::ranges::transform(options.copies, std::back_inserter(placements_), Placement::parse);
  if (options.repo) repository_.emplace(*options.repo);
}

std::unique_ptr<Lease> SandboxPlan::make(std::string owner, bool announce) const {
  const client::Client client = connect();
  json::object body = body_;
  if (options_.image) body["template"] = provide_image(client, *options_.image);
  const auto connection = std::make_shared<client::Response>(
      client.with_header("Idempotency-Key", options_.idempotency_key).open("POST", "/v1/sandboxes", body));
  auto lease = std::make_unique<Lease>(client, connection, connection->read_json(),
                                       options_.idempotency_key.has_value());
  // An earlier try with this key has done all the rest.
  if (lease->is_kept()) return lease;

  const json::value& made = lease->sandbox();
  if (made.at("isolation") == "jail" && !made.at("fallback_reason").is_null() && announce) {
    complain("KVM does not work here, so the CPU is emulated; airlock doctor says more");
  }
  if (owner.empty()) owner = text_of(made, "user");
  if (repository_) repository_->push_into(client, lease->id(), owner);
  for (const auto& placement : placements_) placement.apply(client, lease->id(), owner);
  return lease;
}

}  // namespace airlock::cli
