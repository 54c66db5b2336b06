#include "gateway/own_reply.h"

namespace airlock::gateway {
namespace {

std::string verdict_word(const AuditRecord& record) {
  return record.verdict == AuditVerdict::denied ? "denied" : "failed";
}

std::string message_of(const AuditRecord& record) {
  return fmt::format("airlock: request to {} {}: {}", printable(record.host), verdict_word(record),
                     record.reason);
}

}  // namespace

int status_for(Code code) {
  switch (code) {
    case Code::forbidden:
      return 403;
    case Code::invalid_request:
      return 400;
    case Code::too_large:
      return 431;
    case Code::insufficient_resources:
      return 503;
    case Code::timeout:
      return 504;
    default:
      return 502;
  }
}

OwnReply plain_refusal(const AuditRecord& record) {
  // Many clients show only the status line.
  const std::string reason = fmt::format("Airlock {}: {}", verdict_word(record), record.reason);
  return {{.status = record.status,
           .reason = reason.size() < 300 ? reason : "",
           .keep_alive = false,
           .headers = {{"Content-Type", "text/plain; charset=utf-8"},
                       {"X-Airlock-Verdict", verdict_word(record)}}},
          message_of(record) + "\n"};
}

OwnReply model_api_refusal(const AuditRecord& record, policy::ModelApi api) {
  OwnReply reply{plain_refusal(record).head, policy::model_api_error(api, message_of(record))};
  reply.head.headers.set("Content-Type", "application/json");
  return reply;
}

OwnReply grpc_refusal(const AuditRecord& record) {
  // PERMISSION_DENIED or UNAVAILABLE.
  return {{.status = 200,
           .headers = {{"Content-Type", "application/grpc"},
                       {"grpc-status", record.verdict == AuditVerdict::denied ? "7" : "14"},
                       {"grpc-message", percent_encode(message_of(record))}}}};
}

// Git shows the body of no other reply to a push.
OwnReply push_refusal(const AuditRecord& record, const policy::PushReader& commands) {
  return {{.status = 200,
           .keep_alive = false,
           .headers = {{"Content-Type", "application/x-git-receive-pack-result"},
                       {"X-Airlock-Verdict", verdict_word(record)}}},
          commands.refusal("airlock: " + record.reason)};
}

Task<> send_own_reply(Leg& guest, const http::Head& request, OwnReply reply) {
  if (!reply.body.empty() && request.method != "HEAD")
    reply.head.framing = {http::Framing::sized, reply.body.size()};
  co_await guest.send_head(reply.head);
  if (reply.head.framing.has_body()) co_await guest.send(reply.body);
  co_await guest.end({});
}

}  // namespace airlock::gateway
