#include "imager/archive_reader.h"

#include "base/error.h"
#include "base/text.h"

namespace airlock::imager {

ArchiveReader::ArchiveReader(std::string_view bytes, Expect expect) {
  if (expect != Expect::plain_tar) {
    for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                               archive_read_support_filter_xz, archive_read_support_filter_zstd})
      support(reader_.get());
  }
  if (expect == Expect::any_bytes) {
    archive_read_support_format_raw(reader_.get());
    archive_read_support_format_empty(reader_.get());
  } else {
    archive_read_support_format_tar(reader_.get());
    // Otherwise a file whose name starts with "._" would be taken for a Mac's notes on the next one.
    archive_read_set_format_option(reader_.get(), "tar", "mac-ext", nullptr);
  }
  verify(archive_read_open_memory(reader_.get(), std::to_address(bytes.begin()), bytes.size()));
}

archive_entry* ArchiveReader::next_entry() {
  archive_entry* entry = nullptr;
  return verify(archive_read_next_header(reader_.get(), &entry)) == ARCHIVE_EOF ? nullptr : entry;
}

std::optional<Piece> ArchiveReader::next_piece() {
  const void* block = nullptr;
  size_t length = 0;
  la_int64_t offset = 0;
  if (verify(archive_read_data_block(reader_.get(), &block, &length, &offset)) == ARCHIVE_EOF)
    return std::nullopt;
  return Piece{static_cast<uint64_t>(offset), {static_cast<const char*>(block), length}};
}

int ArchiveReader::verify(int result) const {
  // A warning means a name that is not in the locale's encoding; its bytes are used as they are.
  if (result >= ARCHIVE_WARN && result != ARCHIVE_RETRY) return result;
  const char* reason = archive_error_string(reader_.get());
  fail(Code::image_invalid, "it is cut off or damaged: {}",
       printable(reason != nullptr ? reason : "it ends early"));
}

}  // namespace airlock::imager
