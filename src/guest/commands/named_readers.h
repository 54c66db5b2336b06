// The readers of one command's output that keep their places between connections. See wire::ReadOutput.
#pragma once

#include <map>
#include <memory>

#include "base/clock.h"
#include "guest/commands/output_log.h"
#include "wire/agent.h"

namespace airlock::guest {

class NamedReaders {
 public:
  using Handle = std::shared_ptr<OutputLog::Reader>;

  explicit NamedReaders(OutputLog& log) : log_(log) {}

  // Takes the place of an earlier reader of that name. With no name, the reader lasts only as its handle
  // does.
  Handle connect(const std::string& name, uint64_t offset);
  // `has_all` is for a reader that has been sent the output's end, and so needs its place no longer.
  void disconnect(const Handle& reader, bool has_all);
  // For a reader without a connection, this also shows that it has not gone, so its absence begins anew.
  void acknowledge(const std::string& name, uint64_t offset);
  // Returns how many without a connection are left.
  size_t release(const wire::ReleaseReaders& request);

  void release_all();

  bool empty() const { return readers_.empty(); }

 private:
  struct Entry {
    Handle reader;
    std::optional<SteadyClock::time_point> absent_since;
  };

  OutputLog& log_;
  std::map<std::string, Entry> readers_;
};

}  // namespace airlock::guest
