// Replies that the gateway makes itself. Most are refusals, in the form that each kind of client shows best.
#pragma once

#include "gateway/http/leg.h"
#include "model/audit_record.h"
#include "policy/protocols/model_api.h"

namespace airlock::gateway {

struct OwnReply {
  http::Head head;
  std::string body;
};

int status_for(Code code);

// Each says what the record does: that the request was denied or has failed, and why.
OwnReply plain_refusal(const AuditRecord& record);
OwnReply model_api_refusal(const AuditRecord& record, policy::ModelApi api);
OwnReply grpc_refusal(const AuditRecord& record);
OwnReply push_refusal(const AuditRecord& record, const policy::PushReader& commands);

// It works out the reply's framing.
Task<> send_own_reply(Leg& guest, const http::Head& request, OwnReply reply);

}  // namespace airlock::gateway
