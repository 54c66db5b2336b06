#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

void require_approver(const Actor& caller) {
  if (!caller.can_approve())
    fail(Code::forbidden,
         "only a key with the role 'admin', or one that was made with --can-approve, may answer requests");
}

Task<std::vector<service::Waiting>> waiting_for(Context& context, const Exchange& exchange,
                                                const std::string& sandbox) {
  service::Cluster* cluster = context.service.cluster();
  auto all = cluster != nullptr ? co_await cluster->list_approvals(exchange.caller.project)
                                : context.service.approvals().list(exchange.caller.project);
  std::erase_if(all, [&](const auto& waiting) { return !sandbox.empty() && waiting.sandbox != sandbox; });
  co_return all;
}

Task<> follow_approvals(Context& context, Exchange& exchange, std::string sandbox) {
  co_await exchange.begin_lines();
  for (std::set<std::string> shown;;) {
    const uint64_t revision = context.service.approvals().revision();
    std::set<std::string> gone = std::exchange(shown, {});
    for (const auto& waiting : co_await waiting_for(context, exchange, sandbox)) {
      shown.insert(waiting.approval.id);
      if (gone.erase(waiting.approval.id) == 0)
        co_await exchange.write_line(to_json(api::ApprovalEvent{
            .type = api::ApprovalEventType::waiting, .approval = service::approval_view(waiting)}));
    }
    for (const auto& id : gone)
      co_await exchange.write_line(
          to_json(api::ApprovalEvent{.type = api::ApprovalEventType::ended, .id = id}));
    co_await (context.service.cluster() != nullptr ? sleep_for(500ms)
                                                   : context.service.approvals().wait_for_change(revision));
  }
}

Task<> answer(Context& context, Exchange& exchange, service::Answer given) {
  co_await context.service.approvals().answer(exchange.caller, exchange.path_parameters.at("request"),
                                              std::move(given));
  co_await exchange.reply_no_content();
}

}  // namespace

Task<> list_approvals(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kListApprovals);
  std::string sandbox;
  if (query.sandbox)
    sandbox =
        (co_await context.service.sandboxes().find(exchange.caller.project, *query.sandbox))->record().id;
  if (query.follow) co_return co_await exchange.while_connected(follow_approvals(context, exchange, sandbox));

  const auto page = page_of(exchange, co_await waiting_for(context, exchange, sandbox),
                            [](const auto& waiting) { return waiting.approval.asked_at; });
  co_await exchange.reply(200, page_view(page, service::approval_view));
}

Task<> approve_request(Context& context, Exchange& exchange) {
  require_approver(exchange.caller);
  const auto body = co_await exchange.read_json<api::ApproveRequest>();
  if (body.rule && !body.always) fail(Code::invalid_request, "'rule' needs 'always'");
  // A rule of one's own can allow far more than was asked about.
  if (body.rule) exchange.caller.require(kUse, "approve with a rule of its own");
  co_await answer(context, exchange, {true, body.always, body.rule});
}

Task<> deny_request(Context& context, Exchange& exchange) {
  require_approver(exchange.caller);
  const auto body = co_await exchange.read_json<api::DenyRequest>();
  co_await answer(context, exchange, {.reason = body.reason});
}

}  // namespace airlock::server::v1
