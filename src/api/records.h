// What has happened: events, audit logs and usage records.
#pragma once

#include "api/common.h"
#include "model/event.h"
#include "model/usage.h"

namespace airlock::api {

// Answer with a stream, which goes on as more is written.
using Follow = bool;
// Only records since then: a duration such as `2h`, a date, or an RFC 3339 time.
using Since = std::optional<std::string>;

struct EventQuery {
  Follow follow = false;
};
BOOST_DESCRIBE_STRUCT(EventQuery, (), (follow))

struct Event {
  // After a `gap`, some events are missing, so list things again. {"enum": ["gap", "sandbox.created",
  // "sandbox.paused", "sandbox.suspended", "sandbox.resumed", "sandbox.booted", "sandbox.rolled_back",
  // "sandbox.died", "sandbox.damaged", "sandbox.gateway_restarted", "sandbox.gateway_replaced",
  // "sandbox.cut_off", "sandbox.guessed_at_token", "sandbox.abandoned", "sandbox.checkpoint_failed",
  // "sandbox.budget_spent", "secret.renewal_failed",
  // "sandbox.removed", "snapshot.created", "snapshot.removed", "template.saved", "template.removed",
  // "volume.created", "volume.saved", "volume.damaged", "volume.removed"]}
  std::string type;
  std::string cursor;  // Pass this as `after` for the events that follow.
  Time time;
  std::string id;  // A template's or a secret's id is its name. Empty for a gap.
  std::optional<std::string> name;
  StringMap labels;
  std::optional<std::string> actor;  // As in the audit log. Null for a gap.
  std::optional<Name<CauseKind>> cause;
  std::optional<std::string> reason;  // Why it happened, if nobody asked for it.
};
BOOST_DESCRIBE_STRUCT(Event, (), (type, cursor, time, id, name, labels, actor, cause, reason))

inline Event event_view(const EventRecord& event) {
  Event view{event.type, std::to_string(event.cursor), {event.at}, event.id, event.name, event.labels};
  if (event.type == "gap") return view;
  view.actor = event.cause.actor;
  view.cause = event.cause.kind;
  view.reason = event.cause.reason;
  return view;
}

struct AuditQuery {
  Since since;
  bool denied = false;  // Only refusals.
  Follow follow = false;
};
BOOST_DESCRIBE_STRUCT(AuditQuery, (), (since, denied, follow))

struct AuditSearchQuery : AuditQuery {
  bool all = false;  // Read the logs of all the project's sandboxes too.
  LabelFilters label;

  bool reads_all_logs() const { return all || denied || since || !label.empty(); }
};
BOOST_DESCRIBE_STRUCT(AuditSearchQuery, (AuditQuery), (all, label))

// The fields that do not concern a record's kind are empty. {"name": "AuditRecord", "optional": ["count"]}
struct FoundAuditRecord : AuditRecord {
  // Only in a search of all logs: the sandbox whose log has the record. Null for the project's own log.
  IfPresent<std::optional<std::string>> sandbox;
  IfPresent<std::optional<std::string>> sandbox_name;  // Only in a search of all logs.
};
BOOST_DESCRIBE_STRUCT(FoundAuditRecord, (AuditRecord), (sandbox, sandbox_name))

struct UsageQuery {
  std::optional<std::string> sandbox;  // Only the record of the sandbox with this id.
  Since since;
  LabelFilters label;
};
BOOST_DESCRIBE_STRUCT(UsageQuery, (), (sandbox, since, label))

struct UsageRecord : UsageTotals {
  std::string sandbox;  // The sandbox's id.
  std::optional<std::string> name;
  StringMap labels;
  std::string template_;
  Time created_at;
  Time updated_at;                 // The totals count up to this time.
  std::optional<Time> removed_at;  // Null while the sandbox exists.
};
BOOST_DESCRIBE_STRUCT(UsageRecord, (UsageTotals),
                      (sandbox, name, labels, template_, created_at, updated_at, removed_at))

}  // namespace airlock::api
