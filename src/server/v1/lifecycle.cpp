// The routes that change a sandbox's state.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

constexpr size_t kMaxChildren = 256;

Task<> change_state(Context& context, Exchange& exchange, Task<> (service::Sandbox::*change)(const Actor&)) {
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await ((*sandbox).*change)(exchange.caller);
  co_await exchange.reply(200, to_json(sandbox_view(context, *sandbox)));
}

}  // namespace

Task<> pause_sandbox(Context& context, Exchange& exchange) {
  co_await exchange.read_json<api::None>();
  co_await change_state(context, exchange, &service::Sandbox::pause);
}

Task<> suspend_sandbox(Context& context, Exchange& exchange) {
  co_await exchange.read_json<api::None>();
  co_await change_state(context, exchange, &service::Sandbox::suspend);
}

Task<> resume_sandbox(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::ResumeSandbox>();
  exchange.call_record.detail["cold"] = body.cold;
  co_await change_state(context, exchange,
                        body.cold ? &service::Sandbox::boot_from_disk : &service::Sandbox::resume);
}

Task<> roll_back_sandbox(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::RollBackSandbox>();
  if (body.snapshot.empty()) fail(Code::invalid_request, "'snapshot' is required");
  const auto sandbox = co_await find_sandbox(context, exchange);
  exchange.call_record.detail = to_json(body).as_object();
  co_await context.service.launcher().roll_back(
      exchange.caller, sandbox, body.snapshot,
      body.cold ? service::SnapshotUse::cold_boot : service::SnapshotUse::restore);
  co_await exchange.reply(200, to_json(sandbox_view(context, *sandbox)));
}

Task<> fork_sandbox(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::ForkSandbox>();
  if (body.count && body.children) fail(Code::invalid_request, "give 'count' or 'children', not both");
  const size_t count = body.children ? body.children->size() : body.count.value_or(1);
  if (count < 1 || count > kMaxChildren)
    fail(Code::invalid_request, "a fork makes from 1 to {} children", kMaxChildren);
  validate_lease(body.remove_on_disconnect, body.lease_ms);
  const auto parent = co_await find_sandbox(context, exchange);

  std::vector<service::SandboxOverrides> children;
  for (const auto& given : body.children.value_or(std::vector<api::SandboxOverrides>(count))) {
    auto& overrides = children.emplace_back(overrides_of(given));
    overrides.remove_on_disconnect = body.remove_on_disconnect;
    overrides.lease_ms = body.lease_ms;
  }
  api::ForkResults results;
  json::array made;
  for (const auto& result : co_await context.service.launcher().fork(exchange.caller, parent, children)) {
    if (const auto* child = std::get_if<service::SandboxHandle>(&result)) {
      results.items.push_back({.sandbox = sandbox_view(context, **child)});
      begin_lease(exchange, **child);
      made.emplace_back((*child)->record().id);
    } else {
      results.items.push_back({.error = error_view(std::get<Error>(result))});
    }
  }
  exchange.call_record.detail["children"] = made;
  co_await exchange.reply(made.size() == count ? 201 : 207, to_json(results));
}

}  // namespace airlock::server::v1
