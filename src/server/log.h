// The daemon's log: a line of JSON for each thing that happens. A thread of its own writes it, so a reader
// that stalls costs the oldest lines and holds up no request.
#pragma once

#include "base/json.h"
#include "base/os/fd.h"

namespace airlock::server {

BOOST_DEFINE_FIXED_ENUM_CLASS(Level, uint8_t, debug, info, warning, error)

// While it lives, log() works, and report() leads there too. Make it and end it while there is no other
// thread.
class OpenLog {
 public:
  OpenLog(Level least, const std::optional<Path>& file);
  OpenLog(const OpenLog&) = delete;
  OpenLog& operator=(const OpenLog&) = delete;
  ~OpenLog();
};

// Fields that are null or empty are left out. Text may be anyone's.
void log(Level level, std::string_view message, const json::object& fields = {});

}  // namespace airlock::server
