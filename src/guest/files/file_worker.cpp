#include "guest/files/file_worker.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "archive/tar.h"
#include "base/os/files.h"
#include "base/os/xattrs.h"
#include "guest/account.h"
#include "guest/files/build_layers.h"
#include "guest/files/changes.h"
#include "guest/files/entries.h"
#include "guest/files/free_space.h"
#include "guest/system/volumes.h"

namespace airlock::guest {
namespace {

using wire::FrameType;

constexpr size_t kPieceBytes = size_t{256} << 10;

void flush_file(int file) {
  // EINVAL is for a file that has no disk, such as a device or one in /proc.
  if (::fsync(file) != 0 && errno != EINVAL) check(-1, "flush the file");
}

class Transfer {
 public:
  Transfer(int socket, Trees trees, Drives drives)
      : socket_(socket), trees_(std::move(trees)), drives_(std::move(drives)) {}

  void answer(const wire::Call& call) {
    try {
      if (call.is<wire::StatPath>()) stat(call.as<wire::StatPath>());
      if (call.is<wire::ReadPath>()) read(call.as<wire::ReadPath>());
      if (call.is<wire::WritePath>()) write(call.as<wire::WritePath>());
      if (call.is<wire::ChangeEntry>()) change_entry(call.as<wire::ChangeEntry>());
      if (call.is<wire::Flush>()) flush();
      if (call.is<wire::ReadLayer>()) read_layer(call.as<wire::ReadLayer>());
      if (call.is<wire::TrimDisk>()) trim();
      if (call.is<wire::UnmountVolumes>()) unmount(call.as<wire::UnmountVolumes>());
      if (call.is<wire::CloseVolumes>()) close();
      if (call.is<wire::ListFreeSpace>())
        send(FrameType::message, encode(wire::FreeSpace{list_free_space(trees_.upper)}));
      if (call.is<wire::ListChanges>())
        send(FrameType::message, encode(list_changes(trees_, call.as<wire::ListChanges>())));
    } catch (const fs::filesystem_error& error) {
      refuse(Error(Code::internal,
                   fmt::format("{}: {}", quote(error.path1().native()), error.code().message()),
                   error.code().value()));
    } catch (const Error& error) {
      refuse(error);
    }
  }

 private:
  void flush() const {
    ::sync();
    send_done();
  }

  void trim() const {
    trim_free_space(trees_.upper);
    send_done();
  }

  void unmount(const wire::UnmountVolumes& request) const {
    for (const auto& drive : request.drives) unmount_volume(drives_.at(drive));
    send_done();
  }

  void close() const {
    close_volumes(drives_);
    send_done();
  }

  // Before the worker takes on an account, which may not open them.
  void open_disks() {
    disks_ = open_writable_volumes(drives_);
    disks_.push_back(open_file(trees_.upper, O_RDONLY | O_DIRECTORY));
  }

  // Makes new, moved and removed names durable: on ext4, flushing any folder commits the whole journal.
  void flush_names() const {
    for (const Fd& disk : disks_) check(::fsync(disk.get()), "flush the disk");
  }

  void send_uploaded() const { send(FrameType::message, encode(wire::Uploaded{.flushed = true})); }

  void read_layer(const wire::ReadLayer& request) const {
    send_done();
    pack_layer(request.folder.empty() ? trees_.upper : Path(request.folder),
               [&](auto bytes) { send(FrameType::data, bytes); });
    send(FrameType::end, {});
  }

  void change_entry(const wire::ChangeEntry& request) {
    open_disks();
    send_done();
    std::string batch;
    const auto flush_batch = [&] {
      if (!batch.empty()) send(FrameType::data, "[" + std::exchange(batch, "").substr(1) + "]");
    };
    Entries(request.user).perform(request, [&](const wire::Entry& entry) {
      batch += "," + encode(entry);
      if (batch.size() > 65536) flush_batch();
    });
    flush_batch();
    if (request.action != wire::EntryAction::describe && request.action != wire::EntryAction::list)
      flush_names();
    send(FrameType::end, {});
  }

  void stat(const wire::StatPath& request) const {
    enter_account(request.user);
    struct stat status{};
    check(::lstat(request.path.c_str(), &status), "read {}", quote(request.path));
    wire::FileInfo info;
    if (S_ISLNK(status.st_mode)) {
      info.link_target = fs::read_symlink(request.path);
      ::stat(request.path.c_str(), &status);  // A dangling link keeps its own status.
    }
    info.type = type_of(status.st_mode);
    info.size = status.st_size;
    info.mode = status.st_mode & 07777;
    info.modified_at = (status.st_mtim.tv_sec * 1000) + (status.st_mtim.tv_nsec / 1'000'000);
    send(FrameType::message, encode(info));
  }

  void read(const wire::ReadPath& request) {
    enter_account(request.user);
    const Path path = request.path;
    if (request.archive) {
      struct stat status{};
      check(::lstat(path.c_str(), &status), "read {}", quote(request.path));
      const Path name = (path.has_filename() ? path : path.parent_path()).filename();
      send_done();
      pack_tar(path, name.empty() || name == ".." ? "." : name,
               [&](auto bytes) { send(FrameType::data, bytes); });
    } else {
      const Fd file = open_file(path, O_RDONLY | O_NONBLOCK);
      if (!fs::is_regular_file(path_of(file.get())))
        fail(Code::file_error, "{} is not a regular file", quote(request.path));
      send_done();
      send_file(file.get());
    }
    send(FrameType::end, {});
  }

  // Each piece is read in behind its header, since an emulated CPU is slow even at copying.
  void send_file(int file) {
    buffer_.resize(wire::kFrameHeaderBytes + kPieceBytes);
    while (const size_t count = read_some(file, std::span(buffer_).subspan(wire::kFrameHeaderBytes))) {
      buffer_.replace(0, wire::kFrameHeaderBytes, wire::encode_frame_header({FrameType::data, count}));
      write_all(socket_, std::string_view(buffer_).substr(0, wire::kFrameHeaderBytes + count));
    }
  }

  void write(const wire::WritePath& request) {
    open_disks();
    if (request.owner.empty()) {
      enter_account(request.user);
    } else {
      const Account owner = Account::find(request.owner);
      owner.own_new_files();
      if (request.in_place) return write_in_place(request, owner);
      owner.go_home();
    }
    if (request.archive) {
      fs::create_directories(request.path);
      send_done();
      unpack_tar([this] { return receive(); }, request.path, {.trusted = true, .exact = request.exact});
      for (const Fd& disk : disks_) check(::syncfs(disk.get()), "flush the disk");
    } else {
      write_one_file(fs::weakly_canonical(fs::absolute(request.path)), request.mode);
      flush_names();
    }
    send_uploaded();
  }

  void write_in_place(const wire::WritePath& request, const Account& owner) {
    const Path path = owner.resolve(request.path);
    if (fs::is_directory(path) || !path.has_filename())
      fail(Code::invalid_request, "{} is a folder", quote(path.native()));
    fs::create_directories(path.parent_path());
    const Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0666);
    check(::fchown(file.get(), owner.uid, owner.gid), "set the file's owner");
    send_done();
    for (auto bytes = receive(); !bytes.empty(); bytes = receive()) write_all(file.get(), bytes);
    for (const auto& [name, value] : xattrs_of(fs::canonical(path))) {
      if (name.starts_with(request.xattr_prefix)) ::fremovexattr(file.get(), name.c_str());
    }
    set_xattrs(file.get(), request.xattrs);
    flush_file(file.get());
    flush_names();
    send_uploaded();
  }

  void write_one_file(const Path& path, std::optional<uint32_t> mode) {
    struct stat old{.st_mode = S_IFREG | 0644};
    const bool existed = ::stat(path.c_str(), &old) == 0;
    if (!S_ISREG(old.st_mode) || !path.has_filename())
      fail(Code::file_error, "{} is not a regular file", quote(path.native()));
    if (existed) check(::access(path.c_str(), W_OK), "write {}", quote(path.native()));
    fs::create_directories(path.parent_path());
    receive_file(open_file(path.parent_path(), O_PATH).get(), path.filename(), [&](int file) {
      send_done();
      for (auto bytes = receive(); !bytes.empty(); bytes = receive()) write_all(file, bytes);
      if (existed && ::geteuid() == 0) check(::fchown(file, old.st_uid, old.st_gid), "keep the file's owner");
      check(::fchmod(file, mode.value_or(old.st_mode & 07777)), "set the file's mode");
      flush_file(file);
    });
  }

  // Relative paths start at the account's home, as a command's do.
  static void enter_account(const std::string& user) {
    const Account account = Account::find(user);
    account.assume();
    account.go_home();
  }

  void refuse(const Error& error) {
    Code code = error.code() == Code::internal ? Code::file_error : error.code();
    if (error.system_error() == ENOENT) code = Code::file_not_found;
    if (error.system_error() == ENOSPC) code = Code::disk_full;
    send(FrameType::failure, wire::encode_failure(Error(code, error.what())));
    // Closing with input unread would reset the connection, and could lose the failure.
    buffer_.resize(65536);
    while (read_some(socket_, buffer_) > 0) {
    }
  }

  void send(FrameType type, std::string_view payload) const {
    write_all(socket_, wire::encode_frame(type, payload));
  }
  void send_done() const { send(FrameType::message, encode(wire::Done{})); }

  // The next piece of an upload; empty at its end.
  std::string_view receive() {
    for (;;) {
      const auto header = wire::decode_frame_header(receive_exactly(wire::kFrameHeaderBytes));
      if (header.type == FrameType::end) return {};
      if (header.length > 0) return receive_exactly(header.length);
    }
  }

  std::string_view receive_exactly(size_t count) {
    if (buffer_.size() < count) buffer_.resize(count);
    if (::recv(socket_, buffer_.data(), count, MSG_WAITALL) != static_cast<ssize_t>(count)) {
      fail(Code::file_error, "the upload was cut off");
    }
    return {buffer_.data(), count};
  }

  int socket_;
  Trees trees_;
  Drives drives_;
  std::vector<Fd> disks_;  // A folder on each that can be written to.
  std::string buffer_;
};

}  // namespace

bool is_file_call(const wire::Call& call) {
  return call.is<wire::StatPath>() || call.is<wire::ReadPath>() || call.is<wire::WritePath>() ||
         call.is<wire::ListChanges>() || call.is<wire::Flush>() || call.is<wire::ReadLayer>() ||
         call.is<wire::ChangeEntry>() || call.is<wire::ListFreeSpace>() || call.is<wire::TrimDisk>() ||
         call.is<wire::UnmountVolumes>() || call.is<wire::CloseVolumes>();
}

void start_file_worker(const wire::Call& call, int socket, const Layers& layers) {
  if (check(::fork(), "start a file transfer") != 0) return;
  try {
    // Holding a command's pipe open would keep that command from seeing the end of its input.
    constexpr int kSocket = 3;
    ::dup2(socket, kSocket);
    ::close_range(kSocket + 1, ~0U, 0);
    set_nonblocking(kSocket, false);
    const auto agents = [](const Fd& layer) { return fmt::format("/proc/1/fd/{}", layer.get()); };
    Transfer(kSocket, {agents(layers.overlay), agents(layers.image), agents(layers.upper)}, layers.drives)
        .answer(call);
  } catch (const std::exception&) {
    ::_exit(1);  // The caller has gone, so there is nobody to tell.
  }
  ::_exit(0);
}

}  // namespace airlock::guest
