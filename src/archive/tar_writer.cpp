#include "archive/tar_writer.h"

#include <algorithm>

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock {

TarWriter::TarWriter(const ByteSink& sink, Format format)
    : sink_(sink), buffer_(size_t{128} << 10), writer_(archive_write_new(), archive_write_free) {
  if (format == Format::gnu) {
    archive_write_set_format_gnutar(writer_.get());
  } else {
    archive_write_set_format_pax_restricted(writer_.get());
    // Names are bytes, of no known encoding.
    verify(archive_write_set_options(writer_.get(), "hdrcharset=BINARY,xattrheader=SCHILY"));
  }
  archive_write_set_bytes_per_block(writer_.get(), static_cast<int>(buffer_.size()));
  archive_write_set_bytes_in_last_block(writer_.get(), 512);
  verify(archive_write_open(writer_.get(), this, nullptr, on_write, nullptr));
}

void TarWriter::add(const std::string& name, const FileMetadata& metadata) {
  write_header(name, metadata, nullptr);
}

void TarWriter::add_hard_link(const std::string& name, const std::string& original,
                              const FileMetadata& metadata) {
  write_header(name, metadata, original.c_str());
}

void TarWriter::write_header(const std::string& name, const FileMetadata& metadata, const char* original) {
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> owner(archive_entry_new(),
                                                                            archive_entry_free);
  archive_entry* const entry = owner.get();
  archive_entry_copy_pathname(entry, name.c_str());
  archive_entry_set_mode(entry, metadata.mode);
  archive_entry_set_uid(entry, metadata.uid);
  archive_entry_set_gid(entry, metadata.gid);
  archive_entry_set_mtime(entry, std::max<int64_t>(metadata.modified, 0), 0);
  archive_entry_set_size(entry, S_ISREG(metadata.mode) && original == nullptr ? metadata.size : 0);
  archive_entry_set_rdev(entry, metadata.device);
  if (original != nullptr) {
    archive_entry_copy_hardlink(entry, original);
  } else if (S_ISLNK(metadata.mode)) {
    archive_entry_copy_symlink(entry, metadata.link_target.c_str());
  }
  for (const auto& [key, value] : metadata.xattrs)
    archive_entry_xattr_add_entry(entry, key.c_str(), value.data(), value.size());
  verify(archive_write_header(writer_.get(), entry));
}

void TarWriter::write(std::string_view bytes) {
  // libarchive takes at most 2 GiB at a time.
  for (std::string_view piece; !(piece = bytes.substr(0, size_t{1} << 30)).empty();
       bytes.remove_prefix(piece.size()))
    verify(archive_write_data(writer_.get(), std::to_address(piece.begin()), piece.size()));
}

void TarWriter::write_file(const Path& path, uint64_t size) {
  const Fd file = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat before{};
  check(::fstat(file.get(), &before), "read {}", quote(path.native()));
  while (size > 0) {
    const size_t count = read_some(file.get(), {buffer_.data(), std::min<size_t>(buffer_.size(), size)});
    if (count == 0) fail(Code::file_error, "{} shrank while it was being copied", quote(path.native()));
    write({buffer_.data(), count});
    size -= count;
  }
  struct stat after{};
  check(::fstat(file.get(), &after), "read {}", quote(path.native()));
  // A file that has grown is taken for a log, whose start is still as it was.
  if (after.st_size <= before.st_size &&
      (after.st_mtim.tv_sec != before.st_mtim.tv_sec || after.st_mtim.tv_nsec != before.st_mtim.tv_nsec))
    fail(Code::file_error, "{} was rewritten while it was being copied", quote(path.native()));
}

void TarWriter::finish() { verify(archive_write_close(writer_.get())); }

void TarWriter::verify(ssize_t result) {
  if (failure_) std::rethrow_exception(failure_);
  if (result < ARCHIVE_WARN) fail(Code::file_error, "cannot pack: {}", archive_error_string(writer_.get()));
}

// Exceptions must not cross libarchive's C frames.
ssize_t TarWriter::on_write(archive*, void* context, const void* bytes, size_t size) {
  auto& self = *static_cast<TarWriter*>(context);
  try {
    if (!self.abandoned_ && !self.failure_) self.sink_({static_cast<const char*>(bytes), size});
  } catch (...) {
    self.failure_ = std::current_exception();
  }
  return static_cast<ssize_t>(size);
}

}  // namespace airlock
