// libarchive's reader, over bytes in memory. What it finds wrong is thrown as image_invalid.
#pragma once

#include <optional>

#include <archive.h>

#include "imager/tree.h"

namespace airlock::imager {

class ArchiveReader {
 public:
  enum class Expect : uint8_t {
    plain_tar,
    any_tar,   // Also one that is compressed.
    any_bytes  // They are one entry, whose content is what they decompress to.
  };

  // The bytes must outlive this.
  ArchiveReader(std::string_view bytes, Expect expect);

  // Null at the end.
  archive_entry* next_entry();
  // Of that entry's content; valid until the next call.
  std::optional<Piece> next_piece();
  bool is_compressed() const { return archive_filter_code(reader_.get(), 0) != ARCHIVE_FILTER_NONE; }

 private:
  int verify(int result) const;

  std::unique_ptr<archive, decltype(&archive_read_free)> reader_{archive_read_new(), archive_read_free};
};

}  // namespace airlock::imager
