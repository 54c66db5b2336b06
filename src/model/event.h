// Something that has happened to a sandbox, a snapshot, a template or a volume.
#pragma once

#include "model/actor.h"

namespace airlock {

BOOST_DEFINE_FIXED_ENUM_CLASS(CauseKind, uint8_t, request, use, idle, deadline, disconnect, shutdown,
                              recovery, upgrade, incident, drain, checkpoint)

// Who or what brought a change about.
struct Cause {
  static Cause request_of(const Actor& actor) { return {CauseKind::request, {}, actor.name}; }

  CauseKind kind = CauseKind::request;
  std::optional<std::string> reason;  // For people, when nobody asked for the change.
  std::string actor = kHostName;
};
BOOST_DESCRIBE_STRUCT(Cause, (), (kind, reason, actor))

struct EventRecord {
  std::string project;
  std::string type;  // Such as "sandbox.created".
  std::string id;    // A template's id is its name.
  std::optional<std::string> name;
  StringMap labels;
  Cause cause;
  int64_t at = 0;
  int64_t cursor = 0;
  int64_t previous_cursor = 0;  // That of the project's event before this one, which shows a reader any gap.

  // Cursors follow the time, so that none is given out again after a backup has been restored.
  void follow(int64_t latest_cursor) {
    previous_cursor = latest_cursor;
    cursor = std::max(latest_cursor + 1, at * 1000);
  }
};
BOOST_DESCRIBE_STRUCT(EventRecord, (), (project, type, id, name, labels, cause, at, cursor, previous_cursor))

}  // namespace airlock
