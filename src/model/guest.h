// What is reported of a running guest. The REST API shows these as they are, with their comments.
#pragma once

#include "base/json.h"

namespace airlock {

struct TerminalSize {
  uint16_t rows = 24;  // {"minimum": 0, "maximum": 65535}
  uint16_t cols = 80;  // {"minimum": 0, "maximum": 65535}
};
BOOST_DESCRIBE_STRUCT(TerminalSize, (), (rows, cols))

BOOST_DEFINE_FIXED_ENUM_CLASS(FileType, uint8_t, file, folder, other)
BOOST_DEFINE_FIXED_ENUM_CLASS(ChangeKind, uint8_t, added, changed, deleted)

struct FileChange {
  std::string path;
  ChangeKind change = ChangeKind::added;
  FileType type = FileType::other;  // A link is `other`.
};
BOOST_DESCRIBE_STRUCT(FileChange, (), (path, change, type))

struct NetworkStatus {
  bool gateway_running = false;  // If not, the sandbox has no network.
  uint64_t spoofed_packets = 0;  // Packets that were dropped for a source address that is not the guest's.
};
BOOST_DESCRIBE_STRUCT(NetworkStatus, (), (gateway_running, spoofed_packets))

// As the host sees them. All but the disk count from when the guest last started, and are 0 if there is none.
struct ResourceFigures {
  uint64_t cpu_ms = 0;        // The CPU time of the VMM.
  uint64_t memory_bytes = 0;  // What the VMM has of its own, without the pages that it shares.
  uint64_t disk_bytes = 0;    // What the disk takes up, with the blocks that it shares.
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  std::optional<std::string> error;  // Why the guest could not be measured. Only `disk_bytes` is known then.
};
BOOST_DESCRIBE_STRUCT(ResourceFigures, (),
                      (cpu_ms, memory_bytes, disk_bytes, sent_bytes, received_bytes, error))

}  // namespace airlock
