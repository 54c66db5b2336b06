// One audit log on disk, which a daemon and its shims all append to.
//
// The latest records are JSON Lines in ID.jsonl. When that has grown, it becomes a segment in the folder
// ID.d, and is compressed there. A segment is named by its place in the whole log, so an offset stays valid
// as a cursor.
#pragma once

#include <vector>

#include "base/os/fd.h"
#include "base/units.h"
#include "model/audit_record.h"

namespace airlock::audit {

inline constexpr uint64_t kSegmentBytes = 4 * kMiB;

struct Segment {
  int64_t start = 0;
  int64_t end = 0;
  Path path;
};

// Gives the record the current time, unless it has one.
std::string to_line(AuditRecord record);

// All of its calls block.
class Log {
 public:
  explicit Log(Path latest_file) : latest_file_(std::move(latest_file)) {}

  const Path& latest_file() const { return latest_file_; }
  // It is made only when something has to go into it.
  Path folder() const { return Path(latest_file_).replace_extension(".d"); }

  // Returns whether that has made a new segment, which compress_segments() should then see to. If it throws,
  // `written` has been set to how many of the bytes are in the log, if any.
  bool append(std::string_view lines, uint64_t segment_bytes = kSegmentBytes,
              size_t* written = nullptr) const;
  void compress_segments() const;
  // Oldest first. The operator may have moved some away.
  std::vector<Segment> segments() const;
  // The latest file, which stays the latest for as long as the descriptor is open.
  Fd open_latest() const;
  int64_t latest_start() const;
  // What the segments take up on disk.
  uint64_t segment_bytes() const;
  // Copies it as it is at one moment.
  void copy_to(const Log& other) const;
  void remove() const;
  // Moves all its whole records out, oldest first, as files whose paths `next_path` gives. The next append
  // starts it anew.
  void move_out(const std::function<Path()>& next_path) const;

 private:
  bool rotate(int latest) const;

  Path latest_file_;
};

// Its lines, decompressed.
std::string read_segment(const Segment& segment);

}  // namespace airlock::audit
