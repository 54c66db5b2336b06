// The routes that change a sandbox's state.
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

constexpr size_t kMaxChildren = 256;

struct ResumeBody {
  bool cold = false;
};
BOOST_DESCRIBE_STRUCT(ResumeBody, (), (cold))

struct RollbackBody {
  std::string snapshot;
  bool cold = false;
};
BOOST_DESCRIBE_STRUCT(RollbackBody, (), (snapshot, cold))

struct ForkBody {
  std::optional<size_t> count;
  std::optional<std::vector<service::SandboxOverrides>> children;
  bool remove_on_disconnect = false;
  int64_t lease_ms = 0;
};
BOOST_DESCRIBE_STRUCT(ForkBody, (), (count, children, remove_on_disconnect, lease_ms))

Task<> change_state(Api& api, Exchange& exchange, Task<> (service::Sandbox::*change)(const Actor&)) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await ((*sandbox).*change)(exchange.caller);
  co_await exchange.reply(200, sandbox_view(api, *sandbox));
}

}  // namespace

Task<> pause_sandbox(Api& api, Exchange& exchange) {
  co_await exchange.read_json<NoBody>();
  co_await change_state(api, exchange, &service::Sandbox::pause);
}

Task<> suspend_sandbox(Api& api, Exchange& exchange) {
  co_await exchange.read_json<NoBody>();
  co_await change_state(api, exchange, &service::Sandbox::suspend);
}

Task<> resume_sandbox(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<ResumeBody>();
  exchange.call_record.detail["cold"] = body.cold;
  co_await change_state(api, exchange,
                        body.cold ? &service::Sandbox::boot_from_disk : &service::Sandbox::resume);
}

Task<> roll_back_sandbox(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<RollbackBody>();
  if (body.snapshot.empty()) fail(Code::invalid_request, "'snapshot' is required");
  const auto sandbox = co_await find_sandbox(api, exchange);
  exchange.call_record.detail = to_json(body).as_object();
  co_await api.service.launcher().roll_back(
      exchange.caller, sandbox, body.snapshot,
      body.cold ? service::SnapshotUse::cold_boot : service::SnapshotUse::restore);
  co_await exchange.reply(200, sandbox_view(api, *sandbox));
}

Task<> fork_sandbox(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<ForkBody>();
  if (body.count && body.children) fail(Code::invalid_request, "give 'count' or 'children', not both");
  const size_t count = body.children ? body.children->size() : body.count.value_or(1);
  if (count < 1 || count > kMaxChildren)
    fail(Code::invalid_request, "a fork makes from 1 to {} children", kMaxChildren);
  validate_lease(body.remove_on_disconnect, body.lease_ms);
  const auto parent = co_await find_sandbox(api, exchange);

  auto children = body.children.value_or(std::vector<service::SandboxOverrides>(count));
  for (auto& overrides : children) {
    overrides.remove_on_disconnect = body.remove_on_disconnect;
    overrides.lease_ms = body.lease_ms;
  }
  json::array items;
  json::array made;
  for (const auto& result : co_await api.service.launcher().fork(exchange.caller, parent, children)) {
    json::object item{{"sandbox", nullptr}, {"error", nullptr}};
    if (const auto* child = std::get_if<service::SandboxHandle>(&result)) {
      item["sandbox"] = sandbox_view(api, **child);
      begin_lease(exchange, **child);
      made.emplace_back((*child)->record().id);
    } else {
      item["error"] = error_view(std::get<Error>(result));
    }
    items.push_back(std::move(item));
  }
  exchange.call_record.detail["children"] = made;
  co_await exchange.reply(made.size() == count ? 201 : 207, json::object{{"items", std::move(items)}});
}

}  // namespace airlock::server::v1
