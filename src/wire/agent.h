// The calls that airlock-guest answers. Whatever it replies is untrusted.
#pragma once

#include "base/os/extents.h"
#include "model/guest.h"
#include "wire/frame.h"

namespace airlock::wire {

// For a command whose image sets none.
inline constexpr const char* kDefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// Writes out the page cache, so that the disk alone is worth booting. It comes before Freeze, since a
// filesystem may need a command to serve it.
struct Flush {
  static constexpr std::string_view kOp = "flush";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(Flush, (), ())

struct FreeSpace {
  Extents extents;
};
BOOST_DESCRIBE_STRUCT(FreeSpace, (), (extents))

// The parts of its disk that the guest's filesystem does not use, so that the host can free them. Any of them
// may be in use again by the time of the reply.
struct ListFreeSpace {
  static constexpr std::string_view kOp = "free_space";
  using Reply = FreeSpace;
};
BOOST_DESCRIBE_STRUCT(ListFreeSpace, (), ())

// Has the guest free that space by itself, which only a VMM that offers discard allows.
struct TrimDisk {
  static constexpr std::string_view kOp = "trim";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(TrimDisk, (), ())

// Before a pause or a capture: stops all commands.
struct Freeze {
  static constexpr std::string_view kOp = "freeze";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(Freeze, (), ())

// Where the guest's kernel keeps its `struct page` for each page of memory. From those, the host can tell
// which pages of a stopped guest are free, and leave them out of a capture.
struct PageMap {
  static constexpr uint64_t kEntryBytes = 64;
  static constexpr uint64_t kSectionBytes = uint64_t{128} << 20;

  // The physical address of the entries for each section of the physical addresses, or 0 if it is not known.
  std::vector<uint64_t> sections;
  uint64_t memory_end = 0;  // The address after the last page.
  // Offsets in an entry.
  uint8_t type_at = 0;
  uint8_t order_at = 0;
  uint8_t references_at = 0;
  int32_t free_type = 0;  // Of the first page of a free block.
};
BOOST_DESCRIBE_STRUCT(PageMap, (), (sections, memory_end, type_at, order_at, references_at, free_type))

struct DescribePages {
  static constexpr std::string_view kOp = "describe_pages";
  using Reply = PageMap;
};
BOOST_DESCRIBE_STRUCT(DescribePages, (), ())

struct MountVolume {
  std::string drive;
  std::string path;
  bool read_only = false;
  uint64_t bytes = 0;
};
BOOST_DESCRIBE_STRUCT(MountVolume, (), (drive, path, read_only, bytes))

// For a guest whose memory was saved with other disks in these drives. It kills the processes that use them.
struct UnmountVolumes {
  static constexpr std::string_view kOp = "unmount_volumes";
  using Reply = Done;
  std::vector<std::string> drives;
};
BOOST_DESCRIBE_STRUCT(UnmountVolumes, (), (drives))

// Before a guest ends: writes out its page cache, and leaves its volumes with nothing in their journals.
// Later writes to them wait for ever.
struct CloseVolumes {
  static constexpr std::string_view kOp = "close_volumes";
  using Reply = Done;
};
BOOST_DESCRIBE_STRUCT(CloseVolumes, (), ())

// After a boot, a restore or a pause: brings the guest up to date, and only then lets commands run. It is
// safe to repeat, since the agent acts on what has changed since the last one.
struct Resync {
  static constexpr std::string_view kOp = "awaken";
  using Reply = Done;
  int64_t time_ns = 0;
  std::string hostname;
  std::string entropy_base64;
  std::string instance;  // New with each VMM. The connections that left the guest under another one are dead.
  std::string root_certificate;
  std::string root_hashed_name;
  std::vector<MountVolume> mounts;  // These are mounted if `instance` is new.
};
BOOST_DESCRIBE_STRUCT(Resync, (),
                      (time_ns, hostname, entropy_base64, instance, root_certificate, root_hashed_name,
                       mounts))

struct Activity {
  int64_t quiet_ms = 0;  // Since a command, or anything that one left behind, last ran.
};
BOOST_DESCRIBE_STRUCT(Activity, (), (quiet_ms))

struct GetActivity {
  static constexpr std::string_view kOp = "activity";
  using Reply = Activity;
};
BOOST_DESCRIBE_STRUCT(GetActivity, (), ())

// After the reply, each side sends data frames and an end frame. The agent closes when both have.
struct ConnectPort {
  static constexpr std::string_view kOp = "connect";
  using Reply = Done;
  uint16_t port = 0;
};
BOOST_DESCRIBE_STRUCT(ConnectPort, (), (port))

struct CommandExit {
  int exit_code = 0;
  int signal = 0;
  bool timed_out = false;
  bool oom_killed = false;
  int64_t ended_at = 0;
};
BOOST_DESCRIBE_STRUCT(CommandExit, (), (exit_code, signal, timed_out, oom_killed, ended_at))

struct CommandInfo {
  std::string id;
  std::vector<std::string> argv;  // Shortened if it is very long.
  std::string user;
  int pid = 0;
  bool tty = false;
  int64_t started_at = 0;
  uint64_t output_bytes = 0;
  std::optional<CommandExit> exit;
  int64_t number = 0;  // Rises with each command.
  std::string note;    // Until it has ended.
};
BOOST_DESCRIBE_STRUCT(CommandInfo, (),
                      (id, argv, user, pid, tty, started_at, output_bytes, exit, number, note))

// With `follow`, the reply is followed by the command's output, as for ReadOutput.
struct StartCommand {
  static constexpr std::string_view kOp = "start";
  using Reply = CommandInfo;
  std::string id;
  std::vector<std::string> argv;
  StringMap env;
  std::string workdir;  // Empty for the user's home.
  std::string user;     // NAME or UID, and optionally :GROUP. Empty for root.
  std::optional<int64_t> timeout_ms;
  std::optional<TerminalSize> tty;
  bool open_stdin = false;
  bool follow = false;
  bool unlisted = false;  // For our own commands, which users have no business seeing.
  bool once = false;      // If a command has had this id, attach to that one instead.
  bool resident = false;  // A template's server, which does not count as activity.
  std::string note;       // For a front end to find again.
  std::string reader;     // As for ReadOutput.
  // The part of `env` that all the sandbox's commands have, for login shells and sudo. If absent, it stays.
  std::optional<StringMap> shared_env;
  bool may_replace_term = false;  // With a common one, if the guest has no description of the TERM in `env`.
  bool without_network = false;
  // The reply may wait a moment for the command's end, so that a short command is answered in one packet.
  bool may_delay_reply = false;
};
BOOST_DESCRIBE_STRUCT(StartCommand, (),
                      (id, argv, env, workdir, user, timeout_ms, tty, open_stdin, follow, unlisted, once,
                       resident, note, reader, shared_env, may_replace_term, without_network,
                       may_delay_reply))

// An offset counts the bytes of both streams, in the order in which they were read. After the reply come data
// frames and OutputNotes, and last an end frame.
struct ReadOutput {
  static constexpr std::string_view kOp = "output";
  using Reply = CommandInfo;
  std::string id;
  uint64_t offset = 0;
  bool follow = false;
  // A reader that has a name keeps its place when its connection breaks, and the command waits for it. Its
  // place is the offset that it last acknowledged, since what was on its way may never have arrived.
  std::string reader;
};
BOOST_DESCRIBE_STRUCT(ReadOutput, (), (id, offset, follow, reader))

struct AcknowledgeOutput {
  static constexpr std::string_view kOp = "acknowledge";
  using Reply = Done;
  std::string id;
  std::string reader;
  uint64_t offset = 0;
};
BOOST_DESCRIBE_STRUCT(AcknowledgeOutput, (), (id, reader, offset))

struct AbsentReaders {
  uint64_t count = 0;
};
BOOST_DESCRIBE_STRUCT(AbsentReaders, (), (count))

// Forgets the reader of that name, or else all that have had no connection for that long. The reply counts
// those without a connection that are left.
struct ReleaseReaders {
  static constexpr std::string_view kOp = "release_readers";
  using Reply = AbsentReaders;
  std::optional<std::string> reader;
  int64_t absent_ms = 0;
};
BOOST_DESCRIBE_STRUCT(ReleaseReaders, (), (reader, absent_ms))

struct OutputNote {
  uint64_t missed = 0;  // That many bytes are no longer held.
  std::optional<CommandExit> exit;
};
BOOST_DESCRIBE_STRUCT(OutputNote, (), (missed, exit))

// An upload's last reply.
struct Uploaded {
  bool flushed = false;  // All of it is on the guest's disk.
};
BOOST_DESCRIBE_STRUCT(Uploaded, (), (flushed))

// The uploads. After the first reply the caller sends data frames and an end frame, and gets Uploaded.
struct WriteInput {
  static constexpr std::string_view kOp = "input";
  using Reply = Done;
  std::string id;
  bool close = false;
  std::optional<uint64_t> offset;  // Where in the input this begins. What the command already has is skipped.
  // With a name, the offset counts only the input of that writer, so that several can share a terminal.
  std::string writer;
};
BOOST_DESCRIBE_STRUCT(WriteInput, (), (id, close, offset, writer))

struct WritePath {
  static constexpr std::string_view kOp = "write";
  using Reply = Done;
  std::string path;
  std::string user;
  bool archive = false;  // The data is a tar stream, and `path` the folder to unpack it in.
  std::optional<uint32_t> mode;
  std::string owner;   // If set, root does the writing, and this account gets what is made.
  bool exact = false;  // Of an archive: keep its owners and extended attributes.
  // With an owner: write into the file itself, so that a watch sees its name, and give it to that account.
  // Its attributes that start with `xattr_prefix` become `xattrs`.
  bool in_place = false;
  std::string xattr_prefix;
  StringMap xattrs;
};
BOOST_DESCRIBE_STRUCT(WritePath, (),
                      (path, user, archive, mode, owner, exact, in_place, xattr_prefix, xattrs))

// After the reply come data frames and an end frame.
struct ReadPath {
  static constexpr std::string_view kOp = "read";
  using Reply = Done;
  std::string path;
  std::string user;
  bool archive = false;
};
BOOST_DESCRIBE_STRUCT(ReadPath, (), (path, user, archive))

// Once a guest has begun a layer, this is a folder of its disk that is no part of any.
inline constexpr std::string_view kMountStore = "/dev/airlock-mounts";

struct StepMount {
  std::string target;
  std::string source;  // Absolute, or in the store, where a top folder is made if need be and opened to all.
};
BOOST_DESCRIBE_STRUCT(StepMount, (), (target, source))

// For a build: from now on, changes to the root go into a new layer.
struct BeginLayer {
  static constexpr std::string_view kOp = "begin_layer";
  using Reply = Done;
  std::vector<StepMount> mounts;
};
BOOST_DESCRIBE_STRUCT(BeginLayer, (), (mounts))

// After the reply comes the latest layer, as a container image has it: in data frames, with an end frame.
struct ReadLayer {
  static constexpr std::string_view kOp = "read_layer";
  using Reply = Done;
  std::string folder;  // If set, the content of this folder is sent instead.
};
BOOST_DESCRIBE_STRUCT(ReadLayer, (), (folder))

struct FileInfo {
  FileType type = FileType::other;  // Of a link's target.
  uint64_t size = 0;
  uint32_t mode = 0;
  int64_t modified_at = 0;
  std::optional<std::string> link_target;
};
BOOST_DESCRIBE_STRUCT(FileInfo, (), (type, size, mode, modified_at, link_target))

struct StatPath {
  static constexpr std::string_view kOp = "stat";
  using Reply = FileInfo;
  std::string path;
  std::string user;
};
BOOST_DESCRIBE_STRUCT(StatPath, (), (path, user))

struct Entry {
  std::string path;                 // Absolute.
  FileType type = FileType::other;  // With `mode`, of a link's target.
  uint64_t size = 0;
  uint32_t mode = 0;
  std::string owner;
  std::string group;
  int64_t modified_at = 0;
  std::optional<std::string> link_target;  // Resolved, unless it dangles.
  StringMap xattrs;                        // Those of the namespace "user".
};
BOOST_DESCRIBE_STRUCT(Entry, (), (path, type, size, mode, owner, group, modified_at, link_target, xattrs))

BOOST_DEFINE_FIXED_ENUM_CLASS(EntryAction, uint8_t, describe, list, make_folder, move, remove)

// Root does it. `user` owns what is made, and "~" and relative paths start at that account's home. After the
// reply come data frames, each a JSON array of Entry, and an end frame.
struct ChangeEntry {
  static constexpr std::string_view kOp = "entry";
  using Reply = Done;
  EntryAction action = EntryAction::describe;
  std::string path;
  std::string user;
  std::string destination;
  uint32_t depth = 1;
};
BOOST_DESCRIBE_STRUCT(ChangeEntry, (), (action, path, user, destination, depth))

struct StartWatch {
  static constexpr std::string_view kOp = "watch";
  using Reply = Done;
  std::string id;
  std::string path;  // As for ChangeEntry.
  std::string user;
  bool recursive = false;
  bool with_entries = false;
};
BOOST_DESCRIBE_STRUCT(StartWatch, (), (id, path, user, recursive, with_entries))

BOOST_DEFINE_FIXED_ENUM_CLASS(FileEventKind, uint8_t, create, write, remove, rename, chmod)

struct FileEvent {
  std::string name;  // From the watched folder.
  FileEventKind kind = FileEventKind::create;
  std::optional<Entry> entry;
};
BOOST_DESCRIBE_STRUCT(FileEvent, (), (name, kind, entry))

struct FileEvents {
  std::vector<FileEvent> items;
};
BOOST_DESCRIBE_STRUCT(FileEvents, (), (items))

// Takes the events since the last time. If there are none, it waits so long for one.
struct ReadWatch {
  static constexpr std::string_view kOp = "read_watch";
  using Reply = FileEvents;
  std::string id;
  int64_t wait_ms = 0;
};
BOOST_DESCRIBE_STRUCT(ReadWatch, (), (id, wait_ms))

struct StopWatch {
  static constexpr std::string_view kOp = "stop_watch";
  using Reply = Done;
  std::string id;
};
BOOST_DESCRIBE_STRUCT(StopWatch, (), (id))

struct ResourceUse {
  uint32_t cpu_percent = 0;  // Of all its CPUs.
  uint64_t memory_bytes = 0;
  uint64_t memory_used_bytes = 0;
  uint64_t memory_cache_bytes = 0;
  uint64_t disk_bytes = 0;
  uint64_t disk_used_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(ResourceUse, (),
                      (cpu_percent, memory_bytes, memory_used_bytes, memory_cache_bytes, disk_bytes,
                       disk_used_bytes))

struct MeasureResources {
  static constexpr std::string_view kOp = "measure";
  using Reply = ResourceUse;
};
BOOST_DESCRIBE_STRUCT(MeasureResources, (), ())

struct ChangeList {
  std::vector<FileChange> items;
  bool more = false;
};
BOOST_DESCRIBE_STRUCT(ChangeList, (), (items, more))

// How the root differs from the image, in the order of a walk that sorts each folder.
struct ListChanges {
  static constexpr std::string_view kOp = "changes";
  using Reply = ChangeList;
  std::string after;  // A path.
  size_t limit = 0;
};
BOOST_DESCRIBE_STRUCT(ListChanges, (), (after, limit))

struct CommandList {
  std::vector<CommandInfo> items;
};
BOOST_DESCRIBE_STRUCT(CommandList, (), (items))

struct ListCommands {
  static constexpr std::string_view kOp = "list";
  using Reply = CommandList;
  bool only_running = false;
};
BOOST_DESCRIBE_STRUCT(ListCommands, (), (only_running))

struct GetCommand {
  static constexpr std::string_view kOp = "get";
  using Reply = CommandInfo;
  std::string id;
};
BOOST_DESCRIBE_STRUCT(GetCommand, (), (id))

struct SignalCommand {
  static constexpr std::string_view kOp = "signal";
  using Reply = Done;
  std::string id;
  int signal = 0;
  bool descendants = true;  // Otherwise only its process group, as a terminal does.
};
BOOST_DESCRIBE_STRUCT(SignalCommand, (), (id, signal, descendants))

// As when the reader of a pipe leaves: the command's next write to that stream fails.
struct CloseOutput {
  static constexpr std::string_view kOp = "close_output";
  using Reply = Done;
  std::string id;
  bool error_stream = false;
};
BOOST_DESCRIBE_STRUCT(CloseOutput, (), (id, error_stream))

struct ResizeTerminal {
  static constexpr std::string_view kOp = "resize";
  using Reply = Done;
  std::string id;
  TerminalSize size;
};
BOOST_DESCRIBE_STRUCT(ResizeTerminal, (), (id, size))

}  // namespace airlock::wire
