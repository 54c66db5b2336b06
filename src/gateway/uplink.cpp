#include "gateway/uplink.h"

#include <fmt/compile.h>

#include "base/json_writer.h"

namespace airlock::gateway {

Task<> Uplink::run() { return both(send_queued(), deliver_replies()); }

void Uplink::post(const wire::Call& call) {
  channel_.enqueue(call);
  queued_.notify_all();
}

void Uplink::report(uint64_t id, bool finished, const AuditRecord& record, bool wants_reply) {
  // The call of a wire::Report. Most of a record's fields are for other kinds, and two of these go with every
  // request.
  report_text_.clear();
  fmt::format_to(
      std::back_inserter(report_text_),
      FMT_COMPILE(R"({{"version":{},"op":"{}","body":{{"id":{},"finished":{},"wants_reply":{},"record":)"),
      wire::kVersion, wire::Report::kOp, id, finished, wants_reply);
  append_json_object(report_text_, record, JsonFields::changed);
  channel_.enqueue_frame(wire::FrameType::message, report_text_ += "}}");
  queued_.notify_all();
}

Task<> Uplink::report_and_confirm(uint64_t id, const AuditRecord& record) {
  Pending pending;
  report(id, /*finished=*/false, record, /*wants_reply=*/true);
  co_await wait_for_reply(id, pending);
}

Task<> Uplink::wait_for_reply(uint64_t id, Pending& pending) {
  pending_[id] = &pending;
  const ScopeExit forget([&] { pending_.erase(id); });
  co_await pending.answered.wait();
  if (const auto& failure = pending.reply.failure) throw Error(failure->code, failure->message);
}

Task<> Uplink::send_queued() {
  for (;;) co_await (channel_.backlog() > 0 ? channel_.flush() : queued_.wait());
}

Task<> Uplink::catch_up() {
  if (channel_.backlog() > 3) co_await channel_.flush();
}

Task<> Uplink::deliver_replies() {
  for (;;) {
    auto reply = co_await channel_.receive<wire::UplinkReply>();
    Fd socket;
    try {
      if (reply.dialled) socket = channel_.take_descriptor();
    } catch (const Error& error) {
      reply.failure = {error.code(), error.what()};
    }
    const auto found = pending_.find(reply.id);
    if (found == pending_.end()) continue;
    found->second->reply = std::move(reply);
    found->second->socket = std::move(socket);
    found->second->answered.set();
  }
}

template <class Request>
Task<> Uplink::call(Request request, Pending& pending) {
  request.id = new_id();
  const ScopeExit withdraw([&] {
    if (std::same_as<Request, wire::Ask> && !pending.answered.is_set())
      post(wire::make_call(wire::Withdraw{request.id}));
  });
  post(wire::make_call(request));
  co_await wait_for_reply(request.id, pending);
}

Task<std::vector<policy::Address>> Uplink::resolve(policy::HostName name) {
  Pending pending;
  co_await call(wire::Lookup{.host = name.str()}, pending);
  co_return std::move(pending.reply.addresses);
}

Task<std::string> Uplink::query_records(policy::HostName name, uint16_t type) {
  Pending pending;
  co_await call(wire::QueryRecords{.host = name.str(), .type = type}, pending);
  co_return from_base64(pending.reply.dns_reply_base64).value_or("");
}

Task<Uplink::Dialled> Uplink::dial(wire::Dial request) {
  Pending pending;
  co_await call(std::move(request), pending);
  co_return Dialled{std::move(pending.socket), pending.reply.dialled.value()};
}

Task<> Uplink::ask(wire::Question question, std::string& approval) {
  while (questions_ >= wire::kMaxQuestions) co_await question_ended_.wait();
  ++questions_;
  Pending pending;
  const ScopeExit leave([&] {
    --questions_;
    question_ended_.notify_all();
    approval = pending.reply.approval;
  });
  co_await call(wire::Ask{.question = std::move(question)}, pending);
}

Task<> Uplink::check_budget() {
  Pending pending;
  co_await call(wire::CheckBudget{}, pending);
}

Task<> Uplink::store_tokens(wire::ReportTokens report) {
  Pending pending;
  report.id = new_id();
  report_tokens(report);
  co_await wait_for_reply(report.id, pending);
}

}  // namespace airlock::gateway
