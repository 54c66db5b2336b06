#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

struct ApproveBody {
  bool always = false;
  std::optional<policy::Rule> rule;
};
BOOST_DESCRIBE_STRUCT(ApproveBody, (), (always, rule))

struct DenyBody {
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(DenyBody, (), (reason))

void require_approver(const Actor& caller) {
  if (!caller.can_approve())
    fail(Code::forbidden,
         "only a key with the role 'admin', or one that was made with --can-approve, may answer requests");
}

json::array printable_list(const std::vector<std::string>& texts) {
  json::array items;
  for (const auto& text : texts) items.emplace_back(printable(text));
  return items;
}

json::object approval_view(const service::Waiting& waiting) {
  const auto& question = waiting.approval.question;
  const policy::Destination& destination = question.destination;
  const bool is_request = destination.protocol == policy::Protocol::http;
  const std::string_view scheme = !is_request    ? name_of(destination.protocol)
                                  : question.tls ? "https"
                                                 : "http";
  const bool usual_port = is_request && destination.port == (question.tls ? 443 : 80);
  const std::string url =
      fmt::format("{}://{}{}{}", scheme, destination.host_text(),
                  usual_port ? "" : fmt::format(":{}", destination.port), printable(question.target));
  return {{"id", waiting.approval.id},
          {"sandbox", waiting.sandbox},
          {"asked_at", format_time(waiting.approval.asked_at)},
          {"expires_at", format_time(waiting.approval.expires_at)},
          {"rule", printable(question.rule)},
          {"method", printable(question.method)},
          {"url", url},
          {"headers", printable_list(question.headers)},
          {"secrets", printable_list(question.secrets)},
          {"body", printable(from_base64(question.body_base64).value_or(""))},
          {"body_complete", question.body_complete}};
}

std::vector<service::Waiting> waiting_for(Api& api, const Exchange& exchange, const std::string& sandbox) {
  auto all = api.service.approvals().list(exchange.caller.project);
  std::erase_if(all, [&](const auto& waiting) { return !sandbox.empty() && waiting.sandbox != sandbox; });
  return all;
}

Task<> follow_approvals(Api& api, Exchange& exchange, std::string sandbox) {
  co_await exchange.begin_lines();
  for (std::set<std::string> shown;;) {
    const uint64_t revision = api.service.approvals().revision();
    std::set<std::string> gone = std::exchange(shown, {});
    for (const auto& waiting : waiting_for(api, exchange, sandbox)) {
      shown.insert(waiting.approval.id);
      if (gone.erase(waiting.approval.id) == 0)
        co_await exchange.write_line(json::object{{"type", "waiting"}, {"approval", approval_view(waiting)}});
    }
    for (const auto& id : gone) co_await exchange.write_line(json::object{{"type", "ended"}, {"id", id}});
    co_await api.service.approvals().wait_for_change(revision);
  }
}

Task<> answer(Api& api, Exchange& exchange, service::Answer given) {
  co_await api.service.approvals().answer(exchange.caller, exchange.path_parameters.at("request"),
                                          std::move(given));
  co_await exchange.reply_no_content();
}

}  // namespace

Task<> list_approvals(Api& api, Exchange& exchange) {
  std::string sandbox;
  if (const auto name = exchange.parameter("sandbox"))
    sandbox = (co_await api.service.sandboxes().find(exchange.caller.project, *name))->record().id;
  if (exchange.flag("follow"))
    co_return co_await exchange.while_connected(follow_approvals(api, exchange, sandbox));

  const auto page = page_of(exchange, waiting_for(api, exchange, sandbox),
                            [](const auto& waiting) { return waiting.approval.asked_at; });
  co_await exchange.reply(200, page_view(page, approval_view));
}

Task<> approve_request(Api& api, Exchange& exchange) {
  require_approver(exchange.caller);
  const auto body = co_await exchange.read_json<ApproveBody>();
  if (body.rule && !body.always) fail(Code::invalid_request, "'rule' needs 'always'");
  // A rule of one's own can allow far more than was asked about.
  if (body.rule) exchange.caller.require(kUse, "approve with a rule of its own");
  co_await answer(api, exchange, {true, body.always, body.rule});
}

Task<> deny_request(Api& api, Exchange& exchange) {
  require_approver(exchange.caller);
  const auto body = co_await exchange.read_json<DenyBody>();
  co_await answer(api, exchange, {.reason = body.reason});
}

}  // namespace airlock::server::v1
