#include <algorithm>
#include <array>

#include <archive.h>
#include <archive_entry.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "archive/tar.h"
#include "base/error.h"
#include "base/os/files.h"
#include "base/os/xattrs.h"
#include "base/random.h"
#include "base/text.h"

namespace airlock {
namespace {

// `create` makes a new entry with the name it is given, returning -1 on failure; `complete` then finishes it.
// What had that name before is replaced only after both, and is never written to, since it may be a link.
void create_or_replace(int folder, const std::string& name, const std::function<int(const char*)>& create,
                       const std::function<void()>& complete = {}) {
  std::string draft = name;
  if (create(draft.c_str()) < 0) {
    if (errno != EEXIST) check(-1, "create {}", quote(name));
    draft = random_id(".airlock-");
    check(create(draft.c_str()), "create {}", quote(name));
  }
  const ScopeExit discard([&] {
    if (!draft.empty()) ::unlinkat(folder, draft.c_str(), 0);
  });
  if (complete) complete();
  if (draft != name)
    check(::renameat(folder, draft.c_str(), folder, name.c_str()), "replace {}", quote(name));
  // Renaming a hard link over another link to the same file leaves both names, so the draft is still removed.
  if (draft == name) draft.clear();
}

class Unpacker {
 public:
  Unpacker(const ByteSource& source, const Path& folder, const UnpackOptions& options)
      : source_(source), options_(options), top_(open_file(folder, O_PATH | O_DIRECTORY)) {
    archive_read_support_format_tar(reader_.get());
    verify(archive_read_open(reader_.get(), this, nullptr, on_read, nullptr));
  }

  void run() {
    archive_entry* entry = nullptr;
    while (verify(archive_read_next_header(reader_.get(), &entry)) != ARCHIVE_EOF) unpack(entry);
    // The sender may yet report a failure after the last entry.
    while (!ended_) ended_ = source_().empty();
    if (options_.root_name && !root_) fail(Code::file_error, "the archive is empty");
    // Last and deepest first, since a folder's mode may forbid writing to it.
    std::ranges::reverse(new_folders_);
    for (const auto& folder : new_folders_) {
      apply(open_folder(folder.path, O_RDONLY).get(), folder.attributes);
    }
    if (first_left_out_) {
      fail(Code::file_error, "all was copied but devices, such as {}: an archive can hold those",
           quote(first_left_out_->native()));
    }
  }

 private:
  struct NewFolder {
    Path path;
    FileMetadata attributes;
  };

  // Where an entry goes, relative to the top folder; "." for that folder itself.
  Path place(const char* raw_name) {
    const std::string_view name = raw_name != nullptr ? raw_name : "";
    auto parts = split(name, '/');
    if (name.empty() || name.starts_with('/') || std::ranges::count(parts, "..") > 0) {
      fail(Code::file_error, "refusing the archive: {} points outside the destination", quote(name));
    }
    if (options_.root_name) {
      if (!root_) root_ = parts[0];
      if (parts[0] != *root_)
        fail(Code::file_error, "refusing the archive: {} was not asked for", quote(name));
      parts[0] = *options_.root_name;
    }
    Path path;
    for (const auto part : parts) {
      if (!part.empty() && part != ".") path /= part;
    }
    return path.empty() ? "." : path;
  }

  Fd try_open_folder(const Path& path, int flags) const {
    open_how how{.flags = static_cast<uint64_t>(flags | O_DIRECTORY | O_CLOEXEC),
                 .resolve = options_.trusted ? 0U : RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    const char* name = path.empty() ? "." : path.c_str();
    return Fd(static_cast<int>(::syscall(SYS_openat2, top_.get(), name, &how, sizeof how)));
  }

  // Creates what is missing: an archive need not list its folders.
  Fd open_folder(const Path& path, int flags = O_PATH) const {
    Fd folder = try_open_folder(path, flags);
    if (!folder && errno == ENOENT && !path.empty()) {
      check(::mkdirat(open_folder(path.parent_path()).get(), path.filename().c_str(), 0755), "create {}",
            quote(path.native()));
      folder = try_open_folder(path, flags);
    }
    if (!folder && errno == ELOOP)
      fail(Code::file_error, "refusing to write through the link {}", quote(path.native()));
    check(folder.get(), "open the folder {}", quote(path.native()));
    return folder;
  }

  void unpack(archive_entry* entry) {
    const Path path = place(archive_entry_pathname(entry));
    const std::string name = path.filename();
    const FileMetadata attributes = attributes_of(entry);
    const char* hard_link = archive_entry_hardlink(entry);
    const auto type = archive_entry_filetype(entry);
    if (path == "." && (type != AE_IFDIR || hard_link != nullptr)) {
      fail(Code::file_error, "refusing the archive: it would replace the destination folder");
    }

    // Most entries are files in the same folder as the last.
    if (!parent_ || path.parent_path() != parent_path_) {
      parent_path_ = path.parent_path();
      parent_ = open_folder(parent_path_);
    }
    const Fd& parent = parent_;
    if (hard_link != nullptr) {
      link_or_copy(place(hard_link), parent.get(), name, attributes);
    } else if (type == AE_IFDIR) {
      if (::mkdirat(parent.get(), name.c_str(), 0700) == 0) {
        new_folders_.push_back({path, attributes});
      } else {
        open_folder(path);  // Merging is fine, but only into a folder.
        if (options_.exact) new_folders_.push_back({path, attributes});
      }
    } else if (const char* target = archive_entry_symlink(entry); type == AE_IFLNK && target != nullptr) {
      create_or_replace(parent.get(), name,
                        [&](const char* draft) { return ::symlinkat(target, parent.get(), draft); });
      if (options_.exact) {
        check(::fchownat(parent.get(), name.c_str(), attributes.uid, attributes.gid, AT_SYMLINK_NOFOLLOW),
              "set a link's owner");
      }
    } else if (type == AE_IFREG) {
      receive_file(parent.get(), name, [&](int file) {
        write_content(file, archive_entry_size(entry));
        apply(file, attributes);
      });
    } else if (options_.exact) {
      fail(Code::file_error, "{} is a pipe or a device", quote(path.native()));
    } else if (type == AE_IFIFO || (options_.trusted && (type == AE_IFCHR || type == AE_IFBLK))) {
      create_or_replace(parent.get(), name, [&](const char* draft) {
        return ::mknodat(parent.get(), draft, type | (attributes.mode & 0777), archive_entry_rdev(entry));
      });
    } else if (!first_left_out_) {
      first_left_out_ = path;
    }
  }

  // A filesystem may have no hard links, and the two names may be on different ones.
  void link_or_copy(const Path& original, int folder, const std::string& name,
                    const FileMetadata& attributes) const {
    const Fd from = open_folder(original.parent_path());
    try {
      create_or_replace(folder, name, [&](const char* draft) {
        return ::linkat(from.get(), original.filename().c_str(), folder, draft, 0);
      });
    } catch (const Error& error) {
      const int cause = error.system_error();
      if (cause != EPERM && cause != EXDEV && cause != EMLINK && cause != EOPNOTSUPP) throw;
      const Fd content = open_untrusted_file(path_of(from.get()) / original.filename());
      receive_file(folder, name, [&](int file) {
        read_to(content.get(), [&](std::string_view bytes) { write_all(file, bytes); });
        apply(file, attributes);
      });
    }
  }

  FileMetadata attributes_of(archive_entry* entry) const {
    FileMetadata attributes = metadata_of(entry);
    attributes.mode &= options_.trusted ? 07777 : 01777;
    return attributes;
  }

  void write_content(int file, off_t size) {
    const void* block = nullptr;
    size_t length = 0;
    la_int64_t offset = 0;
    off_t written_to = 0;
    while (verify(archive_read_data_block(reader_.get(), &block, &length, &offset)) != ARCHIVE_EOF) {
      write_all_at(file, {static_cast<const char*>(block), length}, offset);
      written_to = offset + static_cast<off_t>(length);
    }
    if (written_to < size) check(::ftruncate(file, size), "extend a sparse file");
  }

  void apply(int file, const FileMetadata& attributes) const {
    // First, since a change of owner clears set-id bits and capabilities.
    if (options_.exact) {
      check(::fchown(file, attributes.uid, attributes.gid), "set a file's owner");
      set_xattrs(file, attributes.xattrs);
    }
    const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = attributes.modified}}};
    check(::fchmod(file, attributes.mode), "set a file's mode");
    check(::futimens(file, times.data()), "set a file's time");
  }

  int verify(int result) {
    if (failure_) std::rethrow_exception(failure_);
    // A warning means a name that is not in the locale's encoding; its bytes are used as they are.
    if (result >= ARCHIVE_WARN && result != ARCHIVE_RETRY) return result;
    const char* reason = archive_error_string(reader_.get());
    fail(Code::file_error, "the tar archive is damaged: {}",
         printable(reason != nullptr ? reason : "it ends early"));
  }

  // Exceptions must not cross libarchive's C frames.
  static la_ssize_t on_read(archive*, void* context, const void** bytes) {
    auto& self = *static_cast<Unpacker*>(context);
    try {
      const std::string_view piece = self.ended_ ? std::string_view() : self.source_();
      self.ended_ = piece.empty();
      *bytes = std::to_address(piece.begin());
      return static_cast<la_ssize_t>(piece.size());
    } catch (...) {
      self.failure_ = std::current_exception();
      return -1;
    }
  }

  const ByteSource& source_;
  const UnpackOptions& options_;
  Fd top_;
  Path parent_path_;
  Fd parent_;
  bool ended_ = false;
  std::exception_ptr failure_;
  std::optional<std::string> root_;
  std::optional<Path> first_left_out_;
  std::vector<NewFolder> new_folders_;
  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{archive_read_new(), archive_read_free};
};

}  // namespace

FileMetadata metadata_of(archive_entry* entry) {
  FileMetadata metadata{.mode = archive_entry_mode(entry),
                        .uid = static_cast<uid_t>(archive_entry_uid(entry)),
                        .gid = static_cast<gid_t>(archive_entry_gid(entry)),
                        .modified = archive_entry_mtime(entry)};
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK)
    metadata.xattrs[name].assign(static_cast<const char*>(value), size);
  return metadata;
}

void receive_file(int folder, const std::string& name, const std::function<void(int)>& fill) {
  Fd file;
  const auto create = [&](const char* draft) {
    file = Fd(::openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return file.get();
  };
  create_or_replace(folder, name, create, [&] { fill(file.get()); });
}

void unpack_tar(const ByteSource& source, const Path& folder, const UnpackOptions& options) {
  Unpacker(source, folder, options).run();
}

}  // namespace airlock
